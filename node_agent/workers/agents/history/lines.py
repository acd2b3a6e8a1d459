"""Reading a file of JSON lines from either end, in memory that does not grow with the file."""

import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from node_agent.system.store.beneath import open_untrusted

# Room for the longest message that can be sent, with its escapes.
MAX_LINE_BYTES = 16 << 20
_BLOCK_BYTES = 64 << 10

Record = dict[str, Any]
# What reading a record raises when its shape is one that we do not know.
UNKNOWN_SHAPE = (LookupError, TypeError, AttributeError, ValueError)


def forwards(path: str, offset: int = 0) -> Iterator[tuple[bytes | None, int]]:
    """Yield each finished line, or None for one that is too long, with the offset after it."""
    with open(open_untrusted(path), "rb", _BLOCK_BYTES) as file:
        file.seek(offset)
        is_too_long = False
        while part := file.readline(_BLOCK_BYTES if is_too_long else MAX_LINE_BYTES):
            offset += len(part)
            if part.endswith(b"\n"):
                yield None if is_too_long else part, offset
            is_too_long = not part.endswith(b"\n")


def backwards(path: str) -> Iterator[bytes | None]:
    """Yield each finished line, or None for one that is too long, starting with the last."""
    with open(open_untrusted(path), "rb", 0) as file:
        ends = _line_ends(file)
        end = next(ends)
        for start in ends:
            yield (
                os.pread(file.fileno(), end - start, start)
                if end - start <= MAX_LINE_BYTES
                else None
            )
            end = start


def _line_ends(file: BinaryIO) -> Iterator[int]:
    """Yield the offset after each newline, from the last to the first, and then 0."""
    end = os.fstat(file.fileno()).st_size
    while end > 0:
        start = max(end - _BLOCK_BYTES, 0)
        block = os.pread(file.fileno(), end - start, start)
        at = len(block)
        while (at := block.rfind(b"\n", 0, at)) >= 0:
            yield start + at + 1
        end = start
    yield 0


def records_with(path: str, *words: bytes) -> Iterator[Record]:
    """Yield the records whose line holds one of `words`. Decoding the others would be slow."""
    for line, _ in forwards(path):
        if line and any(word in line for word in words) and (record := decode(line)):
            yield record


def decode(line: bytes) -> Record | None:
    """Return the line's object, or None if a crash or a full disk has damaged it."""
    try:
        record = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
