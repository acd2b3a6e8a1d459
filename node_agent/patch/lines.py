"""A file's bytes, addressed by line.

Splitting a large file costs ten times a search of it, and several times its size in memory. So
only the line number of each block is known, and a block is split when it is needed.
"""

import io
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

TERMINATOR = re.compile(rb"\r\n?|\n")
_BLOCK_BYTES = 16 << 10


class Lines:
    """Lines count from 0 and end in LF, CRLF or CR. Bytes before `start` belong to none."""

    def __init__(self, data: bytes, start: int = 0) -> None:
        self.data = data
        self.has_cr = b"\r" in data
        self.is_terminated = len(data) == start or data.endswith((b"\n", b"\r"))
        self._offsets = [start]
        self._numbers = [0]
        # The block last split: lines are asked for in order, so often the next is in it too.
        self._split_block = -1
        self._split_offsets: list[int] = []
        while start < len(data):
            terminator = TERMINATOR.search(data, start + _BLOCK_BYTES)
            end = terminator.end() if terminator else len(data)
            self._offsets.append(end)
            self._numbers.append(self._numbers[-1] + self._count_terminators(start, end))
            start = end
        if not self.is_terminated:
            self._numbers[-1] += 1
        self.count = self._numbers[-1]

    def blocks(self) -> Iterator[bytes]:
        """Yield all the lines, in blocks of a few hundred."""
        return (self.data[start:end] for start, end in pairwise(self._offsets))

    def rewritten(self, change: Callable[[bytes], bytes]) -> "Lines":
        """Return the lines that `change` makes of each block's: as many, and each ending in LF."""
        data, result = io.BytesIO(), Lines(b"")
        for block in self.blocks():
            data.write(change(block))
            result._offsets.append(data.tell())
        result.data, result._numbers, result.count = data.getvalue(), self._numbers, self.count
        return result

    def offset_of(self, number: int) -> int:
        if number >= self.count:
            return len(self.data)
        block = bisect_right(self._numbers, number) - 1
        if number == self._numbers[block]:
            return self._offsets[block]
        if block != self._split_block:
            start, end = self._offsets[block : block + 2]
            lengths = map(len, self.data[start:end].splitlines(keepends=True))
            self._split_block, self._split_offsets = block, list(accumulate(lengths, initial=start))
        return self._split_offsets[number - self._numbers[block]]

    def number_at(self, offset: int) -> int:
        block = bisect_right(self._offsets, offset) - 1
        return self._numbers[block] + self._count_terminators(self._offsets[block], offset)

    def take(self, first: int, count: int) -> list[bytes]:
        return self.data[self.offset_of(first) : self.offset_of(first + count)].splitlines()

    def _count_terminators(self, start: int, end: int) -> int:
        count = self.data.count(b"\n", start, end)
        if self.has_cr:
            count += self.data.count(b"\r", start, end) - self.data.count(b"\r\n", start, end)
        return count
