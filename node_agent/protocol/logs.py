"""A job's output: its last lines, its warnings and errors, and how far it has got."""

from msgspec import Struct


class LogEvent(Struct):
    """A line that looked like a warning or an error, seen `repeat` times in a row since `ts`."""

    ts: str
    level: str
    msg: str
    repeat: int = 1


class Latest(Struct):
    """The last line that a job wrote, and its progress where the last few lines tell it."""

    line: str
    percent: float | None = None
    seconds_left: int | None = None
