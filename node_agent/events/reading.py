"""Reading a journal from a position on. Whatever cannot be had any more is reported as a gap."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from node_agent.events import lines
from node_agent.events.journal import Journal
from node_agent.events.lines import Line, StoredEvent
from node_agent.protocol.events import Position, timestamp
from node_agent.system.store import disk

_HEADER_BYTES = 512


class Reader:
    """Starts after `position`; with none, at the first event since `since_time`, or of all.

    It takes no lock. While nothing changes, a `read` costs one open and two short reads.
    """

    def __init__(self, journal: Journal, position: Position | None, since_time: str = "") -> None:
        self.journal = journal
        self.position = position
        self.is_missing = False
        self._since_time = since_time
        self._header_text = b""
        self._offset = 0

    def read(self) -> list[Line]:
        """Return the events since the last call, and move `position` past them."""
        try:
            # Opened each time, because NFS checks for another host's writes only then.
            file = open(self.journal.path, "rb", buffering=0)  # noqa: SIM115
        except FileNotFoundError:
            self.is_missing = True
            return []
        with file:
            header_text = b"".join(file.read(_HEADER_BYTES).partition(b"\n")[:2])
            header = lines.header_in(header_text, self.journal.path)
            self.is_missing = header is None
            if header is None:
                return []
            if header_text != self._header_text or os.fstat(file.fileno()).st_size < self._offset:
                self._header_text, self._offset = header_text, len(header_text)
            file.seek(self._offset)
            data = file.read()
            if whole := data.rfind(b"\n") + 1:
                with suppress(OSError):
                    disk.sync(file.fileno())
        self._offset += whole
        events = [line for line in lines.intact(data) if line.event]
        return list(self._after_position(header.epoch, events))

    def _after_position(self, epoch: str, events: list[Line]) -> Iterator[Line]:
        last = self.position.number if self.position else self._start_among(events)
        if self.position and self.position.epoch != epoch:
            last = events[0].number - 1 if events else 0
            yield _gap(last, events, "the journal was deleted or damaged, and has begun anew")
        for line in events:
            assert line.event is not None
            if line.number > last + 1 and line.event.kind != "gap":
                missed = line.number - last - 1
                yield _gap(line.number - 1, [line], f"events that are no longer kept: {missed:,}")
            if line.number > last:
                last = line.number
                yield line
        self.position = Position(epoch, last)

    def _start_among(self, events: list[Line]) -> int:
        """Return the number after which a reader with no position starts."""
        if not (self._since_time and events):
            return 0
        recent = (line for line in events if line.event and line.event.time >= self._since_time)
        first = next(recent, None)
        if first is None:
            return events[-1].number
        # If even the oldest event is recent, then those that were dropped may have been too.
        return 0 if first is events[0] else first.number - 1


def _gap(number: int, before: list[Line], message: str) -> Line:
    at = before[0].event.time if before and before[0].event else timestamp(time.time())
    return Line(number=number, event=StoredEvent(time=at, kind="gap", message=message))
