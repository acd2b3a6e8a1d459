"""Reads a growing log through truncation and rotation."""

import os
from contextlib import suppress

from node_agent.system.store.regular import open_regular

_MARK_BYTES = 64


class Cursor:
    """A place in one open file."""

    def __init__(self, path: str, offset: int) -> None:
        self.fd = open_regular(path)
        self.inode = os.fstat(self.fd).st_ino
        self.seek(offset)

    def seek(self, offset: int) -> None:
        self.offset = offset
        # The bytes just before us. A file that was emptied may have grown past us again.
        self.mark = os.pread(self.fd, min(offset, _MARK_BYTES), max(offset - _MARK_BYTES, 0))
        if len(self.mark) < min(offset, _MARK_BYTES):
            self.seek(0)

    def read(self, limit: int) -> bytes:
        if os.pread(self.fd, len(self.mark), self.offset - len(self.mark)) != self.mark:
            self.seek(0)
        chunk = os.pread(self.fd, limit, self.offset)
        self.offset += len(chunk)
        self.mark = (self.mark + chunk[-_MARK_BYTES:])[-_MARK_BYTES:]
        return chunk


class Source:
    """The file at a path, and the one that was there first.

    A job writes to a descriptor, so after its log is renamed it goes on writing to the old file.
    """

    def __init__(self, path: str, offset: int) -> None:
        self._path = path
        self.cursors: list[Cursor] = []
        # What was at the path when everything had last been read.
        self.seen: os.stat_result | None = None
        with suppress(OSError):
            self.cursors.append(Cursor(path, offset))

    def read(self, limit: int) -> bytes:
        """Return up to `limit` new bytes, all from one file, or none once all has been read."""
        try:
            status = os.stat(self._path)
        except OSError:
            status = None
        if len(self.cursors) == 1 and status and self.seen and _same(status, self.seen):
            return b""
        self.seen = None
        for cursor in self.cursors:
            if chunk := cursor.read(limit):
                return chunk
        if status and self.adopt(status) and (chunk := self.cursors[-1].read(limit)):
            return chunk
        self.seen = status
        return b""

    def adopt(self, at_path: os.stat_result) -> bool:
        """Start reading the file that is now at the path. Return False if we already are."""
        if any(cursor.inode == at_path.st_ino for cursor in self.cursors):
            return False
        replacement = Cursor(self._path, 0)
        if len(self.cursors) > 1:
            os.close(self.cursors.pop().fd)
        self.cursors.append(replacement)
        return True

    def close(self) -> None:
        while self.cursors:
            os.close(self.cursors.pop().fd)


def _same(a: os.stat_result, b: os.stat_result) -> bool:
    return (a.st_ino, a.st_size, a.st_mtime_ns) == (b.st_ino, b.st_size, b.st_mtime_ns)
