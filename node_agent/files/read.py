"""One page of a text file."""

import codecs
import io
import os
import time
from typing import BinaryIO

from node_agent.files import binary
from node_agent.protocol import digests
from node_agent.protocol.errors import TIMED_OUT, USAGE
from node_agent.protocol.files import MAX_HASHED_BYTES, Read, ReadResult
from node_agent.system.store.regular import open_regular
from node_agent.system.store.text import path_as_text

LINE_SEARCH_SECONDS = 60

_BLOCK_BYTES = 1 << 20
_MAX_CONTINUATION_BYTES = 3


def read_page(path: str, request: Read) -> ReadResult:
    _check_range(request)
    fd = open_regular(path)
    try:
        path, size = _real_path(path, fd), os.fstat(fd).st_size
        if size <= MAX_HASHED_BYTES and (whole := _read_if_small(fd, size)) is not None:
            # The page and the hash come from the same bytes, even if the file is changing.
            return _page(path, io.BytesIO(whole), len(whole), digests.sha256(whole), request)
        with open(fd, "rb", closefd=False) as file:
            return _page(path, file, size, None, request)
    finally:
        os.close(fd)


def _real_path(path: str, fd: int) -> str:
    """Resolve the path of an open file. Linux can do so in one call."""
    try:
        found = os.readlink(f"/proc/self/fd/{fd}")
    except OSError:
        return os.path.realpath(path)
    return os.path.realpath(path) if found.endswith(" (deleted)") else found


def _read_if_small(fd: int, size: int) -> bytes | None:
    """Read a file to its end, or return None if it is past MAX_HASHED_BYTES.

    Files under /proc claim a `size` of 0, so only reading shows whether one is small.
    """
    chunks, length = [], 0
    try:
        while chunk := os.read(fd, max(size - length + 1, io.DEFAULT_BUFFER_SIZE)):
            chunks.append(chunk)
            if (length := length + len(chunk)) > MAX_HASHED_BYTES:
                return None
            if length == size:  # More was asked for, so this is its end.
                break
    except BlockingIOError:  # Some of those wait for more, and never end.
        pass
    return b"".join(chunks)


def _check_range(request: Read) -> None:
    if request.offset_bytes and (request.start_line or request.end_line):
        raise USAGE("offset_bytes cannot be combined with start_line or end_line")
    if request.end_line and request.end_line < (request.start_line or 1):
        raise USAGE(f"end_line {request.end_line} is before start_line {request.start_line}")


def _page(path: str, file: BinaryIO, size: int, digest: str | None, request: Read) -> ReadResult:
    first_line = request.start_line or 1
    if request.offset_bytes:
        start = _start_of_character(file, min(request.offset_bytes, size))
    else:
        start = _start_of_line(file, first_line) if first_line > 1 else 0
    file.seek(start)
    available = file.read(request.max_bytes + _MAX_CONTINUATION_BYTES + 1)
    wanted = available
    if request.end_line:
        wanted = available[: _after_lines(available, request.end_line - first_line + 1)]
    page = _whole_characters(wanted, request.max_bytes)
    file.seek(start if request.offset_bytes else 0)
    if reason := binary.why_not_text(file.read(binary.PROBE_BYTES)):
        raise binary.refusal(path, f"{reason} ({size:,} bytes)")
    content = page.decode(errors="replace")
    at_end = len(page) == len(available)
    result = ReadResult(
        path=path_as_text(path),
        content=content,
        size_bytes=size,
        offset_bytes=start,
        eof_reached=at_end,
        next_offset_bytes=None if at_end else start + len(page),
        truncated=len(page) < len(wanted),
        sha256=digest,
        exact_bytes=None if page.isascii() or content.encode() == page else page,
    )
    if page and not request.offset_bytes:
        whole_lines = page.count(b"\n")
        result.first_line = first_line
        result.last_line = first_line + whole_lines - page.endswith(b"\n")
        result.next_start_line = first_line + whole_lines if whole_lines and not at_end else None
    return result


def _start_of_line(file: BinaryIO, line: int) -> int:
    deadline = time.monotonic() + LINE_SEARCH_SECONDS
    to_skip = line - 1
    offset = file.seek(0)
    while to_skip and (block := file.read(_BLOCK_BYTES)):
        newlines = block.count(b"\n") if b"\n" in block else 0
        if newlines >= to_skip:
            return offset + _after_lines(block, to_skip)
        to_skip -= newlines
        offset += len(block)
        if time.monotonic() > deadline:
            raise TIMED_OUT(
                f"line {line:,} is not in the first {offset:,} bytes", "Page by offset_bytes."
            )
    return offset


def _after_lines(data: bytes, count: int) -> int:
    position = 0
    for _ in range(count):
        position = data.find(b"\n", position) + 1
        if not position:
            return len(data)
    return position


def _start_of_character(file: BinaryIO, offset: int) -> int:
    earliest = file.seek(max(offset - _MAX_CONTINUATION_BYTES, 0))
    around = file.read(2 * _MAX_CONTINUATION_BYTES + 1)
    return earliest + _character_around(around, offset - earliest)[0]


def _whole_characters(data: bytes, limit: int) -> bytes:
    """Cut `data` to at most `limit` bytes without splitting a character.

    At least one character is kept, so that paging always makes progress.
    """
    if len(data) <= limit:
        return data
    start, end = _character_around(data, limit)
    return data[: start or end]


def _character_around(data: bytes, cut: int) -> tuple[int, int]:
    """Return the bounds of the character that `cut` splits, or `cut` twice if it splits none."""
    for start in range(max(cut - _MAX_CONTINUATION_BYTES, 0), cut):
        text, _ = codecs.utf_8_decode(data[start : start + 4], "surrogateescape", True)
        end = start + len(text[:1].encode(errors="surrogateescape"))
        if end > cut:
            return start, end
    return cut, cut
