"""A cursor: how far each of the fleet's journals has been read, as one word of text.

It names journals and not nodes, so one that two nodes share is still read only once. It ends in a
checksum: a mistyped position would skip events, or make a node record that it has lost some.
"""

import re
import time
import zlib

from node_agent.protocol.errors import USAGE
from node_agent.protocol.events import Position, ReadEvents

NOW = "now"
# A cursor of no position and no time, which is what a fleet that never answered leaves.
_BEGINNING = "0"
_POSITION = r"([0-9a-f]{8})\.([0-9a-f]{6})\.([0-9]{1,15})"
_TIME = r"t([0-9]{1,15})"


class Cursor:
    """A journal that has no position yet is read from the time `since_ms`, or from its start."""

    def __init__(self, text: str | None) -> None:
        self.positions: dict[str, Position] = {}
        self.since_ms = int(time.time() * 1000) if text == NOW else None
        if text is None or text in (NOW, _BEGINNING):
            return
        for part in text.strip().rpartition(".")[0].split("_"):
            if found := re.fullmatch(_POSITION, part):
                self.positions[found[1]] = Position(found[2], int(found[3]))
            elif found := re.fullmatch(_TIME, part):
                self.since_ms = int(found[1])
        if str(self) != text.strip():
            raise USAGE(
                f"{text[:60]!r} is not a cursor",
                "Give `now`, or the exact `cursor` of the last event that you have handled.",
            )

    def __str__(self) -> str:
        parts = [f"{name}.{at.epoch}.{at.number}" for name, at in sorted(self.positions.items())]
        if self.since_ms is not None:
            parts.append(f"t{self.since_ms}")
        text = "_".join(parts)
        return f"{text}.{zlib.crc32(text.encode()) & 0xFFFF:04x}" if text else _BEGINNING

    def advance(self, journal: str, to: Position) -> bool:
        """Move on to a position. Return False if the cursor was there, or past it, already."""
        at = self.positions.get(journal)
        if at and at.epoch == to.epoch and at.number >= to.number:
            return False
        self.positions[journal] = to
        return True

    def request(self, follow: bool) -> ReadEvents:
        # An age, unlike a time, means the same on a node whose clock is wrong.
        age = None if self.since_ms is None else max(time.time() - self.since_ms / 1000, 0)
        return ReadEvents(after=dict(self.positions), seconds_ago=age, follow=follow)
