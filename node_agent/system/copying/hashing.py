"""Reading a file of any size in constant memory."""

import hashlib
import os
from collections.abc import Iterator

CHUNK_BYTES = 256 << 10


def chunks(fd: int, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Offsets and their bytes. They stop early if the file does."""
    while start < end and (chunk := os.pread(fd, min(CHUNK_BYTES, end - start), start)):
        yield start, chunk
        start += len(chunk)


def hash_start(fd: int, size: int) -> "hashlib._Hash":
    digest = hashlib.sha256()
    for _, chunk in chunks(fd, 0, size):
        digest.update(chunk)
    return digest
