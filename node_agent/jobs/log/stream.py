"""Streaming a log's lines, from a position at which a later connection can resume.

Nothing is held back in memory: a position only moves past bytes whose lines have been returned.
"""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress

from node_agent.jobs.log import ring
from node_agent.jobs.log.scan import Scanner
from node_agent.jobs.log.source import Cursor, Source
from node_agent.protocol.logs import Place

# A longer line is handed out in pieces.
CHUNK_BYTES = 256 << 10

_MAX_BACKLOG_BYTES = 4 << 20
_BLOCK_BYTES = 64 << 10
# Past this, a progress bar's earlier drawings are passed over rather than read again and again.
_MAX_DRAWINGS_BYTES = 32 << 10


class Stream:
    def __init__(self, path: str, only_errors: bool) -> None:
        self.unfinished = ""
        self._path = path
        self._only_errors = only_errors
        self._source = Source(path, 0)

    def start_before_last(self, lines: int) -> None:
        for cursor in self._source.cursors:
            cursor.seek(_start_of_last_lines(cursor.fd, lines))

    def resume(self, places: list[Place]) -> bool:
        """Continue from `places`.

        Return False if a file has gone, so that some lines may be lost.
        """
        self._source.close()
        for place in places:
            with suppress(OSError):
                cursor = Cursor(_current_name(self._path, place.inode), 0)
                cursor.offset, cursor.mark = place.offset, place.mark
                self._source.cursors.append(cursor)
        return len(self._source.cursors) == len(places)

    def places(self) -> list[Place]:
        return [Place(c.inode, c.offset, c.mark) for c in self._source.cursors]

    def read(self) -> list[str] | None:
        """Return the next lines, or None once every complete line has been read."""
        self.unfinished = ""
        for cursor in self._source.cursors:
            if (lines := self._read(cursor, final=False)) is not None:
                return lines
        with suppress(FileNotFoundError):
            if self._source.adopt(os.stat(self._path)):
                return []
        return None

    def rest(self) -> Iterator[list[str]]:
        """Yield what is in the log now and no more, since a leftover process may write for ever."""
        with suppress(FileNotFoundError):
            self._source.adopt(os.stat(self._path))
        self.unfinished = ""
        for cursor, end in [(c, os.fstat(c.fd).st_size) for c in self._source.cursors]:
            while (lines := self._read(cursor, final=True)) is not None:
                yield lines
                if cursor.offset >= end:
                    break

    def close(self) -> None:
        self._source.close()

    def _read(self, cursor: Cursor, final: bool) -> list[str] | None:
        data = cursor.read(CHUNK_BYTES)
        used, raw = _take(data, final)
        if used < len(data):
            cursor.seek(cursor.offset - len(data) + used)
        if not used:
            if data and not self._only_errors:
                self.unfinished = ring.unfinished_line(data)
            return None
        if self._only_errors:
            return [finding.message for finding in Scanner().feed(raw)]
        return ring.whole_lines(raw)


def _take(data: bytes, final: bool) -> tuple[int, bytes]:
    """Return how many bytes can be handed out, and those bytes with any newline that they need."""
    if end := ring.end_of_last_line(data):
        return end, data[:end]
    if (end := data.rfind(b"\r", 0, -_MAX_DRAWINGS_BYTES)) > 0:
        return end, data[:end]
    if len(data) == CHUNK_BYTES:
        end = codecs.utf_8_decode(data, "replace", False)[1]
    else:
        end = len(data) if final else 0
    return end, data[:end] + (b"\n" if end and ring.unfinished_line(data[:end]) else b"")


def _start_of_last_lines(fd: int, count: int) -> int:
    end = os.fstat(fd).st_size
    earliest = max(end - _MAX_BACKLOG_BYTES, 0)
    while end > earliest:
        start = max(end - _BLOCK_BYTES, earliest)
        block = os.pread(fd, end - start, start)
        at = len(block)
        while (at := block.rfind(b"\n", 0, at)) >= 0:
            if not count:
                return start + at + 1
            count -= 1
        end = start
    return earliest


def _current_name(path: str, inode: int) -> str:
    """Find the file with this inode, which may have been rotated to a name beside `path`."""
    with suppress(FileNotFoundError):
        if os.stat(path).st_ino == inode:
            return path
    directory, name = os.path.split(path)
    # Only under a name like its own: the inode of a deleted log may be any file's by now.
    stem = name.partition(".")[0]
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.startswith(stem) and entry.stat(follow_symlinks=False).st_ino == inode:
                return entry.path
    raise FileNotFoundError(path)
