"""The bytes that a link has read and not yet used."""

import os

_FIRST_BYTES = 1 << 16
_HEADROOM_BYTES = 64
_KEPT_BYTES = 3 << 20


class Inbox:
    """Reads into one buffer again and again. Fresh memory for each frame would slow a copy."""

    def __init__(self) -> None:
        self._buffer = memoryview(bytearray(_FIRST_BYTES))
        self._start = self._end = 0

    def __len__(self) -> int:
        return self._end - self._start

    def unread(self) -> memoryview:
        """Return a view of the bytes, which is good until the next `fill`."""
        return self._buffer[self._start : self._end]

    def drop(self, size: int) -> None:
        self._start += size
        if self._start == self._end:
            self._start = self._end = 0
            if len(self._buffer) > _KEPT_BYTES:
                self._buffer = memoryview(bytearray(_FIRST_BYTES))

    def fill(self, fd: int) -> int:
        """Read once from `fd`, and return how many bytes came."""
        if self._end == len(self._buffer):
            self._make_room()
        size = os.readv(fd, [self._buffer[self._end :]])
        self._end += size
        return size

    def _make_room(self) -> None:
        unread = self.unread()
        if 2 * len(unread) >= len(self._buffer):
            # A little more than twice, so that the largest frame fits together with its header.
            self._buffer = memoryview(bytearray(2 * len(self._buffer) + _HEADROOM_BYTES))
        self._buffer[: len(unread)] = unread
        self._start, self._end = 0, len(unread)
