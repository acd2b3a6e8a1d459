"""Reads a log and its `.orca/` directory, at a cost that does not grow with the log."""

import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Literal

import msgspec

from node_agent.jobs.log import layout, progress
from node_agent.jobs.log.ring import RING_LINES, Ring
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.logs import Latest, LogEvent
from node_agent.system.store.durable import read_record
from node_agent.system.store.regular import open_regular
from node_agent.system.store.text import printable

STARTED = "[remote-fleet] started_at="
_FINISHED = "[remote-fleet] finished_at="
_FIRST_WINDOW_BYTES = 4 << 10
_MAX_WINDOW_BYTES = 4 << 20
_MAX_LATEST_BYTES = 64 << 10


def tail(log_path: str, lines: int) -> tuple[list[str], Literal["ring", "log"]]:
    """Return the last cleaned lines (2,000 at most) and their source. A missing log has none."""
    return _tail(log_path, min(lines, RING_LINES), _MAX_WINDOW_BYTES)


def tail_page(log_path: str, count: int) -> tuple[list[str], Literal["ring", "log"], bool]:
    """Return what `tail` does, and whether there may be earlier lines."""
    lines, source = tail(log_path, count + 1)
    if not lines:
        os.stat(log_path)  # A log that has gone is not an empty one.
    truncated = len(lines) > count or len(lines) == RING_LINES
    if source == "log" and not truncated:
        truncated = os.path.getsize(log_path) > _MAX_WINDOW_BYTES
    return lines[max(len(lines) - count, 0) :], source, truncated


def events_page(log_path: str, limit: int) -> tuple[list[LogEvent], bool]:
    """Return what `events` does, and whether there may be earlier ones."""
    if os.path.exists(layout.events_path(log_path)):
        found, whole = events(log_path, limit + 1), True
    else:
        found, whole = _events_in_log(log_path)
    return found[max(len(found) - limit, 0) :], len(found) > limit or not whole


def latest(log_path: str) -> Latest | None:
    """Return the job's last line and progress, or None if its log is empty or unreadable."""
    lines = latest_lines(log_path)
    if not lines:
        return None
    if not (found := progress.find(lines)):
        return Latest(lines[-1])
    seconds_left = found.seconds_left
    if seconds_left is None and (state := ring_state(log_path)) and state.seconds_per_step:
        seconds_left = round((found.total - found.done) * state.seconds_per_step)
    return Latest(lines[-1], round(100 * found.done / found.total, 1), seconds_left)


def latest_lines(log_path: str) -> list[str]:
    """Return the last few lines, which are searched for progress."""
    try:
        return _own_lines(_tail(log_path, progress.LINES_EXAMINED + 1, _MAX_LATEST_BYTES)[0])
    except OSError:
        return []


def events(log_path: str, limit: int) -> list[LogEvent]:
    """Return the newest `limit` events, oldest first."""
    found: list[LogEvent] = []
    with suppress(FileNotFoundError):
        data, _ = _read_end(layout.events_path(log_path), min(limit << 12, _MAX_WINDOW_BYTES))
        found = _decode_events(data.splitlines()[-limit - 1 :])
        if len(found) < limit and len(data) < _MAX_WINDOW_BYTES:
            found = _archived_events(log_path, limit - len(found)) + found
    return found[-limit:] if limit > 0 else []


def ring_state(log_path: str) -> layout.RingState | None:
    try:
        return read_record(layout.ring_state_path(log_path), layout.RingState)
    except OrcaError:
        return None  # It only saves work: the log itself is the authority.


def _tail(log_path: str, count: int, max_bytes: int) -> tuple[list[str], Literal["ring", "log"]]:
    if count <= 0:
        return [], "log"
    if _ring_is_current(log_path):
        with suppress(OSError):
            return _last_lines(layout.ring_path(log_path), count, max_bytes, clean=False), "ring"
    with suppress(FileNotFoundError):
        return _last_lines(log_path, count, max_bytes, clean=True), "log"
    return [], "log"


def _ring_is_current(log_path: str) -> bool:
    try:
        log = os.stat(log_path)
    except FileNotFoundError:
        return True  # It is all that is left.
    state = ring_state(log_path)
    now = (log.st_ino, log.st_size, log.st_mtime_ns)
    return state is not None and (state.inode, state.size, state.mtime_ns) == now


def _last_lines(path: str, count: int, max_bytes: int, *, clean: bool) -> list[str]:
    window = _FIRST_WINDOW_BYTES
    while True:
        data, whole = _read_end(path, min(window, max_bytes))
        if clean:
            ring = Ring(count + 1)
            ring.feed(data)
            lines = ring.lines()
        else:
            lines = data.decode(errors="replace").split("\n")[:-1]
        # One line more than wanted, since the first of a window has lost its start.
        if len(lines) > count or whole or window >= max_bytes:
            return [printable(line) for line in lines[-count:]]
        window *= 8


def _read_end(path: str, size: int) -> tuple[bytes, bool]:
    """Return the last `size` bytes of a file, and whether they are all of it."""
    fd = open_regular(path)
    try:
        start = max(os.fstat(fd).st_size - size, 0)
        return os.pread(fd, size, start), start == 0
    finally:
        os.close(fd)


def _own_lines(lines: list[str]) -> list[str]:
    """Drop the supervisor's lines, and those of an earlier job that shares the log."""
    own: list[str] = []
    for line in lines:
        if STARTED in line:
            own.clear()
        elif text := line.partition(_FINISHED)[0]:
            own.append(text)
    return own


def _events_in_log(log_path: str) -> tuple[list[LogEvent], bool]:
    """Scan the end of a log that no supervisor followed. These events have no times."""
    from node_agent.jobs.log.scan import Scanner

    data, whole = _read_end(log_path, _MAX_WINDOW_BYTES)
    runs = (list(run) for _, run in groupby(Scanner().feed(data + b"\n"), lambda one: one.key))
    return [LogEvent("", run[0].level, run[0].message, len(run)) for run in runs], whole


def _archived_events(log_path: str, limit: int) -> list[LogEvent]:
    if not (numbers := layout.archive_numbers(log_path)):
        return []
    import gzip

    with gzip.open(layout.archive_path(log_path, numbers[-1])) as file:
        return _decode_events(deque(file, maxlen=limit))


def _decode_events(lines: Iterable[bytes]) -> list[LogEvent]:
    found = []
    for line in lines:
        # The first may have lost its start, and the last may be half written.
        with suppress(ValueError):
            event = msgspec.json.decode(line, type=layout.StoredEvent)
            message = printable(event.msg)  # Another tool may have written it.
            found.append(LogEvent(event.ts, event.level, message, event.repeat))
    return found
