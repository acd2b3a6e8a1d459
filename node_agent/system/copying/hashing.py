"""Reading a file of any size in constant memory."""

import hashlib
import os
import zlib
from collections.abc import Iterator

from node_agent.system.store.regular import open_regular

CHUNK_BYTES = 256 << 10


def chunks(fd: int, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Yield each offset with its bytes, stopping early if the file does."""
    while start < end and (chunk := os.pread(fd, min(CHUNK_BYTES, end - start), start)):
        yield start, chunk
        start += len(chunk)


def hash_start(fd: int, size: int) -> bytes:
    """Return the SHA-256 of a file's first `size` bytes, which decides whether to send them."""
    digest = hashlib.sha256()
    for _, chunk in chunks(fd, 0, size):
        digest.update(chunk)
    return digest.digest()


def hash_file(path: str) -> str:
    """Return the SHA-256 of a whole file, in hex."""
    with open(open_regular(path), "rb", buffering=0) as file:
        return hash_start(file.fileno(), os.fstat(file.fileno()).st_size).hex()


class Checksum:
    """A running checksum of the bytes that were sent, starting with a file's first `size`.

    ssh has authenticated them, so only accidents are left. CRC-32 finds those, and SHA-256 would
    halve the speed of a copy on a processor that has no instructions for it.
    """

    def __init__(self, fd: int, size: int) -> None:
        self._value = 0
        for _, chunk in chunks(fd, 0, size):
            self.update(chunk)

    def update(self, chunk: bytes) -> None:
        self._value = zlib.crc32(chunk, self._value)

    def digest(self) -> bytes:
        return self._value.to_bytes(4, "big")
