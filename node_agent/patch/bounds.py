"""How far into a file a search can possibly succeed.

To report ambiguity, each hunk looks for a second match, and so would scan all the rest of the
file. Either pass here serves every hunk at once, and cuts most of those scans short.
"""

import struct

from node_agent.patch.lines import Lines

_SAMPLE_BYTES = 48
_STRIDE_BYTES = 128
_SAMPLES_PER_BATCH = 256


def last_lines(lines: Lines, wanted: set[bytes]) -> dict[bytes, int]:
    """Return for each wanted line an offset after which it never starts. This splits the file."""
    bounds = dict.fromkeys(wanted, 0)
    end = 0
    for block in lines.blocks():
        end += len(block)
        for line in wanted.intersection(block[:-1].split(b"\n")):
            bounds[line] = end
    return bounds


def can_be_sampled(needle: bytes) -> bool:
    """Return whether `needle` is long enough to cover a whole sample, wherever it lies."""
    return len(needle) >= _SAMPLE_BYTES + _STRIDE_BYTES - 1


def last_needles(data: bytes, needles: list[bytes]) -> dict[bytes, int]:
    """Like `last_lines`, for needles that can be sampled. It reads a few bytes of each stride."""
    windows = {
        needle: {needle[at : at + _SAMPLE_BYTES] for at in range(_STRIDE_BYTES)}
        for needle in needles
    }
    wanted = {window for some in windows.values() for window in some}
    batch = struct.Struct(f"{_SAMPLE_BYTES}s{_STRIDE_BYTES - _SAMPLE_BYTES}x" * _SAMPLES_PER_BATCH)
    seen = dict.fromkeys(wanted, 0)
    for start in range(0, len(data), batch.size):
        samples = batch.unpack(data[start : start + batch.size].ljust(batch.size))
        for window in wanted.intersection(samples):
            seen[window] = start + batch.size
    return {needle: max(map(seen.__getitem__, some)) for needle, some in windows.items()}
