"""Finds the warnings and errors in raw output, without looking at each line in Python."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from node_agent.jobs.log.ring import clean_line

_MAX_LINE_BYTES = 16 << 10
# For one rule in one chunk. Past it one event stands for the rest, so a flood cannot stall us.
_MAX_FINDS = 500


class Rule(NamedTuple):
    level: str
    # It starts with a literal, which `re` seeks many times faster than a choice or a class.
    # The line in which it ends is the event.
    pattern: re.Pattern[bytes]
    # What the cleaned line must also hold.
    confirm: re.Pattern[str] | None = None


class FlaggedLine(NamedTuple):
    level: str
    message: str
    # Findings in a row with the same key are one event.
    key: str


_NAN_LOSS = re.compile(
    r"(?i)loss\w*['\"]?(?: is| was| became)?[\s:=(\[]*(?:tensor\()?-?nan\b|\bnan\b.{0,30}loss"
)
_NOT_SOURCE_CODE = re.compile(r"^(?!\s+(?:except|class|if|def) )")
_RULES = (
    Rule("error", re.compile(rb"Traceback \(most recent call last\)")),
    # The exception's own line, whatever its class is called.
    Rule("error", re.compile(rb"Traceback \(most recent call last\):\r?\n(?: .*\n){1,400}\w")),
    Rule("error", re.compile(rb"rror(?:\x1b\[[\d;]*m)*(?::(?! *[\d.]+\b)|\])"), _NOT_SOURCE_CODE),
    Rule("error", re.compile(rb"xception(?::| in thread)"), _NOT_SOURCE_CODE),
    Rule("error", re.compile(rb"ERROR\b(?!=)")),
    Rule("error", re.compile(rb"FATAL\b")),
    Rule("error", re.compile(rb"CRITICAL\b")),
    Rule("error", re.compile(rb"fatal:")),
    Rule("error", re.compile(rb"ut of memory")),
    Rule("error", re.compile(rb"Segmentation fault")),
    Rule("error", re.compile(rb"Killed(?: {2}|\r?\n)")),
    Rule("error", re.compile(rb"nan\b"), _NAN_LOSS),
    Rule("error", re.compile(rb"NaN\b"), _NAN_LOSS),
    Rule("warning", re.compile(rb"WARN(?:ING)?\b")),
    Rule("warning", re.compile(rb"arning(?:\x1b\[[\d;]*m)*[:\]]"), _NOT_SOURCE_CODE),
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
    position = data.find(rule.pattern.pattern[0], 0, end)
    if position < 0:
        return
    floor = 0
    found = False
    for _ in range(_MAX_FINDS):
        if not (match := rule.pattern.search(data, position, end)):
            return
        start, position = _line_around(data, match.end() - 1, floor)
        floor = position
        text = clean_line(data[start:position])
        if text and (not rule.confirm or rule.confirm.search(text)):
            found = True
            # Once the loss is NaN it stays so, and the first such line is the one that matters.
            yield start, FlaggedLine(rule.level, text, "nan" if rule.confirm is _NAN_LOSS else text)
    if found and rule.pattern.search(data, position, end):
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
