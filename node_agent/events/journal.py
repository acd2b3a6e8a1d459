"""Appending to a journal, and keeping it within its bounds. Any host that can lock it may write.

A writer never waits for the disk. A reader syncs the file before it hands out a position, so a
power cut can lose only events that nobody has seen, along with their marks.
"""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from node_agent.events import lines
from node_agent.events.lines import Header, Line, StoredEvent
from node_agent.protocol.events import timestamp
from node_agent.system.store import cluster, disk, durable, locks

# At this size the older half of the events is dropped.
MAX_BYTES = 4 << 20
_KEPT_OPEN_MARKS = 5000
_KEPT_OTHER_MARKS = 2000
_TAIL_BYTES = 64 << 10
_LOSS_FLAG = "lost"


class Journal:
    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.path = f"{directory}/{lines.FILE}"

    def latest(self, key: str) -> Line | None:
        """Return the last line about `key`. It takes no lock."""
        with suppress(FileNotFoundError), open(self.path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if size > _TAIL_BYTES:
                tail = os.pread(file.fileno(), _TAIL_BYTES, size - _TAIL_BYTES)
                if line := lines.latest_with_key(tail, key):
                    return line
            return lines.latest_with_key(file.read(), key)
        return None

    def marks(self) -> dict[str, str]:
        """Return the last mark of every key. It takes no lock."""
        return {line.key: line.mark for line in lines.intact(_content(self.path))}

    @contextmanager
    def writing(self, timeout: float) -> Iterator["Writer"]:
        """Lock the journal, repair it if need be, and append what the block adds in one write."""
        with self.locked("lock", timeout):
            writer = Writer(self.path)
            if had_loss := self.has_unreported_loss():
                writer.add_gap("an event could not be written: was the disk full?")
            yield writer
            writer.commit()
            if had_loss:
                durable.remove_file(f"{self.directory}/{_LOSS_FLAG}")

    def locked(self, name: str, timeout: float) -> AbstractContextManager[None]:
        """Take one of the locks beside the journal, against every host that shares it."""
        take = cluster.locked if cluster.holds(self.directory) else locks.locked
        return take(f"{self.directory}/{name}", timeout)

    def note_loss(self) -> None:
        """Have the next writer report a gap. An empty file fits even on a full disk."""
        with suppress(OSError):
            os.close(disk.create(f"{self.directory}/{_LOSS_FLAG}"))

    def has_unreported_loss(self) -> bool:
        return os.path.exists(f"{self.directory}/{_LOSS_FLAG}")


class Writer:
    """The journal while its lock is held."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._added: list[Line] = []
        self._data = _content(path)
        header = lines.header_in(self._data[: self._data.find(b"\n") + 1], path)
        self.header = header or Header(epoch=os.urandom(3).hex())
        was_damaged = header is None and bool(self._data)
        if header is None:
            self._data = lines.encode(self.header)
            durable.write_file(path, self._data, sync=False)
        whole = self._data.rfind(b"\n") + 1
        self._torn_at = whole if whole < len(self._data) else None
        self.last_number, has_damaged_end = _last_number(self._data, whole)
        if has_damaged_end or self._torn_at:
            # Readers may have seen any number of events that are gone, and would pass over new
            # ones with their numbers. No journal holds more events than it has bytes.
            self.last_number += MAX_BYTES
        if was_damaged or has_damaged_end or self._torn_at:
            self.add_gap("an event was cut short or damaged")

    def latest(self, key: str) -> Line | None:
        return lines.latest_with_key(self._data, key)

    def add(self, line: Line) -> None:
        if line.event:
            line.number = self.last_number = self.last_number + 1
        self._added.append(line)

    def skip_past(self, number: int) -> None:
        """Number on from `number`, if the journal ends before it, as one from a backup would."""
        if number > self.last_number - len(self._added):
            self._added.clear()
            self.last_number = number
            self.add_gap("the journal has lost its latest events")

    def add_gap(self, message: str) -> None:
        if not self._added:
            self.add(
                Line(event=StoredEvent(time=timestamp(time.time()), kind="gap", message=message))
            )

    def commit(self) -> None:
        if not self._added:
            return None
        kept, added = self._data[: self._torn_at], b"".join(map(lines.encode, self._added))
        if len(kept) + len(added) > MAX_BYTES:
            with suppress(OSError):  # With no room for a second copy, one more line may still fit.
                return durable.write_file(self._path, _compacted(self.header, kept + added))
        fd = disk.open_in_place(self._path)
        try:
            if self._torn_at:
                disk.truncate(fd, self._torn_at)
            os.lseek(fd, len(kept), os.SEEK_SET)
            disk.write(fd, added)
        finally:
            os.close(fd)


def _content(path: str) -> bytes:
    with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""


def _last_number(data: bytes, end: int) -> tuple[int, bool]:
    """Return the number of the last event before `end`, and whether a damaged line follows it."""
    damaged = False
    while start := data.rfind(b"\n", 0, end - 1) + 1:
        line = lines.decode(data[start:end])
        if line and line.number:
            return line.number, damaged
        damaged, end = damaged or line is None, start
    return 0, damaged


def _compacted(header: Header, data: bytes) -> bytes:
    """Drop the older half of the events, but keep their marks, so that none is recorded again."""
    cut = data.index(b"\n", len(data) - MAX_BYTES // 2) + 1
    newer = data[cut:]
    marks: dict[str, Line] = {}
    cut_at = header.forgotten_before
    for line in lines.intact(data[:cut]):
        marks.pop(line.key, None)  # So that they are in the order of their last changes.
        marks[line.key] = Line(key=line.key, mark=line.mark, is_open=line.is_open)
        cut_at = max(cut_at, line.event.time if line.event else "")
    for key in ("", *(line.key for line in lines.intact(newer))):
        marks.pop(key, None)
    kept = [line for line in marks.values() if not line.is_open][-_KEPT_OTHER_MARKS:]
    kept += [line for line in marks.values() if line.is_open][-_KEPT_OPEN_MARKS:]
    renewed = Header(
        epoch=header.epoch,
        compactions=header.compactions + 1,
        forgotten_before=cut_at if len(kept) < len(marks) else header.forgotten_before,
    )
    return b"".join([lines.encode(renewed), *map(lines.encode, kept), newer])
