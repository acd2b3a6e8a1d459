"""Finds the warnings and errors in raw output, without looking at each line in Python."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from node_agent.jobs.log.ring import clean_line

_MAX_LINE_BYTES = 16 << 10
# For one rule in one chunk. Past it one event stands for the rest, so a flood cannot stall us.
_MAX_FINDS = 500
# Below this size, searching twice costs less than compiling a pattern.
_SMALL_CHUNK_BYTES = 16 << 10


class Rule(NamedTuple):
    level: str
    # A literal can be sought many times faster than a choice or a class.
    literal: bytes
    # A pattern for what follows it. The line in which that ends is the event.
    rest: bytes = b""
    # A pattern that the cleaned line must also hold.
    confirm: str | None = None


class FlaggedLine(NamedTuple):
    level: str
    message: str
    # Findings in a row with the same key are one event.
    key: str


# Patterns are left to `re`'s cache: most jobs need few, and compiling all would slow each start.
_NAN_LOSS = (
    r"(?i)loss\w*['\"]?(?: is| was| became)?[\s:=(\[]*(?:tensor\()?-?nan\b|\bnan\b.{0,30}loss"
)
_NOT_SOURCE_CODE = r"^(?!\s+(?:except|class|if|def) )"
_RULES = (
    Rule("error", b"Traceback (most recent call last)"),
    # The exception's own line, whatever its class is called.
    Rule("error", b"Traceback (most recent call last):", rb"\r?\n(?: .*\n){1,400}\w"),
    Rule("error", b"rror", rb"(?:\x1b\[[\d;]*m)*(?::(?! *[\d.]+\b)|\])", _NOT_SOURCE_CODE),
    Rule("error", b"xception", rb"(?::| in thread)", _NOT_SOURCE_CODE),
    Rule("error", b"ERROR", rb"\b(?!=)"),
    Rule("error", b"FATAL", rb"\b"),
    Rule("error", b"CRITICAL", rb"\b"),
    Rule("error", b"fatal:"),
    Rule("error", b"ut of memory"),
    Rule("error", b"Segmentation fault"),
    Rule("error", b"Killed", rb"(?: {2}|\r?\n)"),
    Rule("error", b"nan", rb"\b", _NAN_LOSS),
    Rule("error", b"NaN", rb"\b", _NAN_LOSS),
    Rule("warning", b"WARN", rb"(?:ING)?\b"),
    Rule("warning", b"arning", rb"(?:\x1b\[[\d;]*m)*[:\]]", _NOT_SOURCE_CODE),
)


class Scanner:
    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, chunk: bytes) -> list[FlaggedLine]:
        data = self._unfinished + chunk
        # A progress bar that shows a NaN loss may never end its line.
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > _MAX_LINE_BYTES:
            end = len(data)
        self._unfinished = data[end:]
        by_line: dict[int, FlaggedLine] = {}
        for rule in _RULES:
            for start, finding in _apply(rule, data, end):
                by_line.setdefault(start, finding)
        return [by_line[start] for start in sorted(by_line)]


def _apply(rule: Rule, data: bytes, end: int) -> Iterator[tuple[int, FlaggedLine]]:
    # Most rules start with a capital, and ruling out one byte is twenty times faster still.
    position = data.find(rule.literal[0], 0, end)
    if position < 0 or (end < _SMALL_CHUNK_BYTES and rule.literal not in data):
        return
    pattern = re.compile(re.escape(rule.literal) + rule.rest)
    floor = 0
    found = False
    for _ in range(_MAX_FINDS):
        if not (match := pattern.search(data, position, end)):
            return
        start, position = _line_around(data, match.end() - 1, floor)
        floor = position
        text = clean_line(data[start:position])
        if text and (not rule.confirm or re.search(rule.confirm, text)):
            found = True
            # Once the loss is NaN it stays so, and the first such line is the one that matters.
            yield start, FlaggedLine(rule.level, text, "nan" if rule.confirm is _NAN_LOSS else text)
    if found and pattern.search(data, position, end):
        text = "[more lines like these came too fast to record; they are in the log]"
        yield position, FlaggedLine(rule.level, text, text)


def _line_around(data: bytes, inside: int, floor: int) -> tuple[int, int]:
    floor = max(floor, inside - _MAX_LINE_BYTES)
    start = max(data.rfind(b"\n", floor, inside) + 1, floor)
    start = max(data.rfind(b"\r", start, inside - 1) + 1, start)
    end = min(inside + _MAX_LINE_BYTES, len(data))
    for line_end in b"\n\r":
        if (position := data.find(line_end, inside, end)) >= 0:
            end = position
    return start, end
