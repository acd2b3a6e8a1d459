"""How far a job says it has got."""

import re
from typing import NamedTuple

# Only the newest lines count: an older bar may belong to a phase that is over.
LINES_EXAMINED = 5

_BAR = r"(?<![\d.])(\d{1,3}(?:\.\d+)?)% ?\|"
_COUNT = r"(\d[\d,]{0,14}) ?(?:/|of) ?(\d[\d,]{0,14})"
# In `epoch 1/3 step 120/500` the steps move more often, so they are tried first.
_COUNTERS = (
    rf"(?i)(?<![a-z])(?:steps?|iter(?:ation)?|batch)[ :=\[]{{0,12}}{_COUNT}",
    rf"(?i)(?<![a-z])epoch[ :=\[]{{0,12}}{_COUNT}",
)
_TIME_LEFT = r"(?i)(?:\d<|\beta[ :=]{1,3})(?:(\d{1,4}) days?, )?(?:(\d{1,6}):)?(\d\d?):(\d\d)"
_EPOCH = r"(?i)(?<![a-z])epoch[ :=\[]{0,12}(\d{1,9}(?: ?(?:/|of) ?\d{1,9})?)"
_MAX_LABEL_CHARS = 40


class Progress(NamedTuple):
    done: float
    total: int
    seconds_left: int | None


def find(lines: list[str]) -> Progress | None:
    for line in reversed(lines[-LINES_EXAMINED:]):
        if (fraction := _fraction(line)) and 0 < fraction[1] >= fraction[0]:
            return Progress(*fraction, _seconds_left(line))
    return None


def part_measured(lines: list[str]) -> str | None:
    """Name the part of the run that `find`'s figures measure. None means the whole run.

    Nothing tells a bar for one epoch from a bar for all of them, so a bar is always named. Nor is
    the run's figure worked out from an epoch's, because epochs are numbered from 0 or from 1.
    """
    lines = lines[-LINES_EXAMINED:]
    for index in reversed(range(len(lines))):
        line = lines[index]
        if not find([line]):
            continue
        bar = re.search(_BAR, line)
        figure = bar or re.search(_COUNTERS[0], line)
        if figure is None:  # It counts the epochs themselves.
            return None
        label = line[: figure.start()].strip(" :")
        heading = re.fullmatch(_EPOCH, lines[index - 1].strip(" :-=*#[]")) if index else None
        if epoch := re.search(_EPOCH, label) or heading:
            return f"epoch {epoch[1]}"
        return (label[-_MAX_LABEL_CHARS:] or "latest bar") if bar else None
    return None


def _fraction(line: str) -> tuple[float, int] | None:
    if "|" in line and (bar := re.search(_BAR, line)):
        return float(bar[1]), 100
    if "/" in line or " of " in line:
        for pattern in _COUNTERS:
            if count := re.search(pattern, line):
                return int(count[1].replace(",", "")), int(count[2].replace(",", ""))
    return None


def _seconds_left(line: str) -> int | None:
    if not (clock := re.search(_TIME_LEFT, line)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


class Pace:
    """Measures seconds per step. The job's age would mislead if it resumed from a checkpoint."""

    def __init__(self) -> None:
        self.seconds_per_step: float | None = None
        self._first: Progress | None = None
        self._first_at = 0.0
        self._done = 0.0

    def observe(self, progress: Progress, now: float) -> None:
        if not self._first or self._first.total != progress.total or progress.done < self._done:
            self._first, self._first_at, self.seconds_per_step = progress, now, None
        elif progress.done > self._done:
            self.seconds_per_step = (now - self._first_at) / (progress.done - self._first.done)
        self._done = progress.done
