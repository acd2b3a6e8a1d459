"""Turning raw output into the last lines that a person would have seen on a terminal."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import groupby

from node_agent.system.store.text import as_displayed

RING_LINES = 2000
MAX_LINE_BYTES = 1024
CUT_MARK = " [line cut]"

# Colours can make a line many times longer than it looks.
_MAX_RAW_LINE_BYTES = 16 << 10
_LONGEST_CURSOR_MOVE = 32
_BLOCK_BYTES = 32 << 10
_MAX_WAITING_BYTES = 4 << 20
_REDRAWS_EXAMINED = 32
# A nested progress bar steps down, draws itself and steps up again.
_UP_AND_DOWN_SPELLINGS = (b"\x1b[A\n", b"\x1b[A\r\n", b"\x1b[1A\n", b"\x1b[1A\r\n")
_UP_AND_DOWN = b"|".join(map(re.escape, _UP_AND_DOWN_SPELLINGS))
# A full-screen program moves to another row where others print a newline.
_TO_ANOTHER_ROW = rb"\x1b\[[\d;]{0,12}[BEHfd]"
_TO_FIRST_COLUMN = rb"\x1b\[[01]?G"
_ANY_MOVE = rb"\x1b\[[\d;]{0,12}[ABEGHfd]"


class Ring:
    """The last `size` cleaned lines of a stream, wherever it is cut into chunks."""

    def __init__(self, size: int = RING_LINES) -> None:
        self._size = size
        self._lines: deque[tuple[str, int]] = deque(maxlen=size)
        self._unfinished = b""
        # Cleaning waits until the lines are asked for, since later output may push these out.
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0

    def feed(self, chunk: bytes) -> None:
        self._waiting.append(chunk)
        self._waiting_bytes += len(chunk)
        if self._waiting_bytes >= _MAX_WAITING_BYTES:
            self._take_in()

    def _take_in(self) -> None:
        data = _plain_line_ends(b"".join([self._unfinished, *self._waiting]))
        self._waiting, self._waiting_bytes = [], 0
        end = data.rfind(b"\n") + 1
        self._unfinished = _shorten(data[end:])
        for text, count in reversed(_newest_runs(data, end, self._size)):
            if self._lines and self._lines[-1][0] == text:
                count += self._lines.pop()[1]
            self._lines.append((text, count))

    def lines(self) -> list[str]:
        """Return the lines, oldest first. The last may have no newline yet."""
        self._take_in()
        lines = [
            text if count == 1 else f"{text} [repeated {count} times]"
            for text, count in self._lines
        ]
        if unfinished := clean_line(self._unfinished):
            lines.append(unfinished)
        return lines[-self._size :]


def clean_line(raw: bytes) -> str:
    """Return the latest state of a line, which carriage returns may have redrawn many times."""
    return _clean_drawing(raw) if b"\r" not in raw else _clean_drawing(_latest_drawing(raw))


def whole_lines(raw: bytes) -> list[str]:
    """Return each line that ends in `raw`, cleaned, without folding repeats or cutting."""
    return [
        as_displayed(_latest_drawing(line).lstrip(b"\0").decode(errors="replace"))
        for line in _plain_line_ends(raw).split(b"\n")[:-1]
    ]


def unfinished_line(raw: bytes) -> str:
    return clean_line(_plain_line_ends(raw).rpartition(b"\n")[2])


def end_of_last_line(raw: bytes) -> int:
    end = raw.rfind(b"\n") + 1
    while end and raw.endswith(_UP_AND_DOWN_SPELLINGS, 0, end):
        end = raw.rfind(b"\n", 0, end - 1) + 1
    return end


def _clean_drawing(raw: bytes) -> str:
    # Truncating a log under a writer that does not append leaves a hole of NULs before its text.
    raw = raw.lstrip(b"\0")
    text = as_displayed(raw[:_MAX_RAW_LINE_BYTES].decode(errors="replace"))
    encoded = text.encode()
    if len(encoded) <= MAX_LINE_BYTES and (len(raw) <= _MAX_RAW_LINE_BYTES or not text):
        return text
    return encoded[:MAX_LINE_BYTES].decode(errors="ignore") + CUT_MARK


def _latest_drawing(raw: bytes) -> bytes:
    """Return a line's last redraw that is not blank. A bar that erases itself ends with blanks."""
    for _attempt in range(_REDRAWS_EXAMINED):
        raw, _, drawing = raw.rstrip(b"\r").rpartition(b"\r")
        if not raw or _clean_drawing(drawing):
            break
    return drawing


def _plain_line_ends(data: bytes) -> bytes:
    if b"\x1b" not in data or not re.search(_ANY_MOVE, data):
        return data
    # A block at a time, because `sub` takes a hundred bytes of memory for each match.
    blocks = []
    for block in _blocks_backwards(data, len(data), b"\x1b"):
        # Two returns, so that an unfinished line is not changed again when more of it comes.
        block = re.sub(_TO_FIRST_COLUMN, b"\r\r", re.sub(_UP_AND_DOWN, b"\r\r", block))
        blocks.append(re.sub(_TO_ANOTHER_ROW, b"\n", block))
    return b"".join(reversed(blocks))


def _shorten(unfinished: bytes) -> bytes:
    """Drop what can never be shown, so that a line without an end takes bounded memory."""
    if len(unfinished) <= 4 * _MAX_RAW_LINE_BYTES:
        return unfinished
    # The last bytes stay as they are: they may be half of a cursor move.
    body, last = unfinished[:-_LONGEST_CURSOR_MOVE], unfinished[-_LONGEST_CURSOR_MOVE:]
    earlier, _, current = body.rpartition(b"\r")
    kept = (part.lstrip(b"\0") for part in (_latest_drawing(earlier), current))
    return b"\r".join(part[: _MAX_RAW_LINE_BYTES + 1] for part in kept) + last


def _newest_runs(data: bytes, end: int, wanted: int) -> list[tuple[str, int]]:
    """Return lines with their repeat counts, newest first. Older lines are not even cleaned."""
    runs: list[tuple[str, int]] = []
    for block in _blocks_backwards(data, end, b"\n"):
        for raw, same in groupby(reversed(block.split(b"\n"))):
            if not (text := clean_line(raw)):
                continue
            count = len(list(same))
            if runs and runs[-1][0] == text:
                count += runs.pop()[1]
            # One more than fits, or the oldest could be folded into a line long before it.
            elif len(runs) > wanted:
                return runs
            runs.append((text, count))
    return runs


def _blocks_backwards(data: bytes, end: int, cut_before: bytes) -> Iterator[bytes]:
    while end > 0:
        start = max(data.rfind(cut_before, 0, max(end - _BLOCK_BYTES, 0)), 0)
        yield data[start:end]
        end = start
