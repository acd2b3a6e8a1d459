"""Writes events.ndjson, and rotates it."""

import os
import time

import msgspec

from node_agent.jobs.log import layout
from node_agent.jobs.log.scan import FlaggedLine
from node_agent.system.store import disk, durable

ROTATE_BYTES = 32 << 20
ARCHIVES_KEPT = 5

_GZIP_FORMAT = 31
_BLOCK_BYTES = 256 << 10


class EventWriter:
    def __init__(self, log_path: str) -> None:
        self._log_path = log_path
        self._path = layout.events_path(log_path)
        # The newest event and its key. When it repeats, its line is written over.
        self._last: tuple[str, layout.StoredEvent] | None = None
        self._last_bytes = 0
        self._size = 0

    def record(self, findings: list[FlaggedLine]) -> None:
        layout.restore_directory(self._log_path)
        fd = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            self._append(fd, findings)
        finally:
            os.close(fd)
        if self._size >= ROTATE_BYTES:
            self._rotate()

    def _append(self, fd: int, findings: list[FlaggedLine]) -> None:
        size = os.fstat(fd).st_size
        events = [self._last] if self._last and size == self._size else []
        start = size - self._last_bytes if events else size
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        for level, message, key in findings:
            if events and events[-1][0] == key:
                events[-1][1].repeat += 1
            else:
                events.append((key, layout.StoredEvent(now, level, message)))
        lines = [msgspec.json.encode(event) + b"\n" for _, event in events]
        self._last = None
        os.lseek(fd, start, os.SEEK_SET)
        try:
            disk.write(fd, b"".join(lines))
        except OSError:
            disk.truncate(fd, size)  # Half a line would corrupt the next one too.
            raise
        self._size = start + sum(map(len, lines))
        if events:
            self._last, self._last_bytes = events[-1], len(lines[-1])

    def _rotate(self) -> None:
        numbers = layout.archive_numbers(self._log_path)
        numbers.append(max(numbers, default=0) + 1)
        temporary = f"{self._path}.gz.tmp"
        durable.remove_file(temporary)
        _compress(self._path, temporary)
        disk.rename(temporary, layout.archive_path(self._log_path, numbers[-1]))
        durable.write_file(self._path, b"", make_parents=False)
        for number in numbers[:-ARCHIVES_KEPT]:
            durable.remove_file(layout.archive_path(self._log_path, number))


def _compress(source: str, destination: str) -> None:
    import zlib

    compressor = zlib.compressobj(level=1, wbits=_GZIP_FORMAT)
    fd = disk.create(destination)
    try:
        with open(source, "rb") as file:
            while block := file.read(_BLOCK_BYTES):
                disk.write(fd, compressor.compress(block))
        disk.write(fd, compressor.flush())
        disk.sync(fd)
    finally:
        os.close(fd)
