"""The journal's format: a header, and then one JSON object on each line."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from node_agent.protocol.errors import STATE_UNREADABLE
from node_agent.protocol.events import FleetEvent
from node_agent.system.store import durable

FILE = "journal.ndjson"


class Header(durable.Record, kw_only=True):
    # Random, so that a cursor into an earlier journal of this name is recognised.
    epoch: str
    # How often old events have been dropped. That moves every line, so readers must notice it.
    compactions: int = 0
    # The marks of jobs that ended before this time may have been dropped.
    forgotten_before: str = ""


class _Version(Struct):
    version: int


class StoredNeed(Struct):
    reason: str
    message: str


class StoredEvent(Struct, kw_only=True, omit_defaults=True):
    """The stored form of `FleetEvent`, so that a change to the reply changes no file."""

    time: str
    kind: str
    session: str | None = None
    job_id: str | None = None
    message: str = ""
    needs_you: StoredNeed | None = None
    exit_code: int | None = None
    question_id: str | None = None
    sweep: str | None = None
    notable: bool = False

    def as_reply(self, node: str) -> FleetEvent:
        try:
            return msgspec.convert(msgspec.to_builtins(self) | {"node": node}, FleetEvent)
        except msgspec.ValidationError:
            message = "a later release wrote an event that this one cannot read"
            return FleetEvent(time=self.time, node=node, kind="gap", message=message)


class Line(Struct, kw_only=True, omit_defaults=True):
    """An event, a mark, or both. A mark sums up the state of `key` as it was last recorded.

    They share a line so that no crash can leave the one without the other.
    """

    key: str = ""
    mark: str = ""
    # Its job has not ended, or awaits cleanup, so the mark is among the last to be dropped.
    is_open: bool = False
    # Events are numbered from 1, with no number left out unless an event was lost.
    number: int = 0
    event: StoredEvent | None = None
    # It is for `notify_command`, which was set at that moment.
    must_send: bool = False


_decoder = msgspec.json.Decoder(Line)


def encode(line: Line | Header) -> bytes:
    return msgspec.json.encode(line) + b"\n"


def decode(text: bytes) -> Line | None:
    """Return None for a damaged line."""
    try:
        return _decoder.decode(text)
    except ValueError:
        return None


def intact(data: bytes) -> Iterator[Line]:
    """Yield each line of `data` that is complete and not damaged."""
    return filter(None, map(decode, data.split(b"\n")[:-1]))


def header_in(first_line: bytes, path: str) -> Header | None:
    """Return None if the header is damaged. Raise if a later release wrote it."""
    try:
        if msgspec.json.decode(first_line, type=_Version).version > Header(epoch="").version:
            raise STATE_UNREADABLE(f"{path} was written by a later release", "Upgrade orca-fleet.")
        return msgspec.json.decode(first_line, type=Header) if first_line.endswith(b"\n") else None
    except ValueError:
        return None


def latest_with_key(data: bytes, key: str) -> Line | None:
    # Inside a string the quotes would be escaped, so no event's text can be taken for a key.
    start, end = b'\n{"key":%s,' % msgspec.json.encode(key), len(data)
    while (found := data.rfind(start, 0, end)) >= 0:
        stop = data.find(b"\n", found + 1)
        if stop > 0 and (line := decode(data[found + 1 : stop])):
            return line
        end = found
    return None
