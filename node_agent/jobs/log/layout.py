"""The files in `<log>.orca/`, other than the supervisor's meta.json."""

import os
from contextlib import suppress

from msgspec import Struct

from node_agent.system.store import disk
from node_agent.system.store.durable import Record, list_directory


class StoredEvent(Struct):
    """One line of events.ndjson: a message that was seen `repeat` times in a row since `ts`."""

    ts: str
    level: str
    msg: str
    repeat: int = 1


class RingState(Record):
    """The log as it was when the ring was written. If it differs now, the ring is stale."""

    is_cache = True

    inode: int
    size: int
    mtime_ns: int
    seconds_per_step: float | None = None


def directory(log_path: str) -> str:
    return f"{log_path}.orca"


def restore_directory(log_path: str) -> None:
    """Make `<log>.orca/` if it is missing, but only beside a log that is still there.

    A job may delete the directory that holds its log, and put another in its place.
    """
    if not os.path.isdir(directory(log_path)) and os.path.exists(log_path):
        with suppress(FileExistsError):
            disk.make_directory(directory(log_path), 0o700)


def ring_path(log_path: str) -> str:
    return f"{directory(log_path)}/tail.ring"


def ring_state_path(log_path: str) -> str:
    return f"{directory(log_path)}/ring-state.json"


def events_path(log_path: str) -> str:
    return f"{directory(log_path)}/events.ndjson"


def archive_path(log_path: str, number: int) -> str:
    return f"{directory(log_path)}/events-{number:04}.ndjson.gz"


def archive_numbers(log_path: str) -> list[int]:
    """List the numbers of the rotated event files, oldest first."""
    names = list_directory(directory(log_path))
    numbers = (name.removeprefix("events-").removesuffix(".ndjson.gz") for name in names)
    return sorted(int(number) for number in numbers if number.isdecimal())
