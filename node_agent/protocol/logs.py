"""A job's output: its last lines, its warnings and errors, and how far it has got."""

import math
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from node_agent.protocol.frames import Request

DEFAULT_LINES = 50
MAX_LINES = 2000

_Count = Annotated[int, Meta(ge=0, le=MAX_LINES)]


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


class LogTail(Struct):
    session: str
    state: str
    log_path: str
    lines: list[str]
    source: Literal["ring", "log", "screen"]
    # Whether there are earlier lines. They can be read from `log_path`.
    truncated: bool


class Tail(Request[LogTail], tag="logs.tail"):
    """Get the last lines of a job's output, without terminal control codes."""

    read_only: ClassVar[bool] = True

    session: str
    lines: _Count = DEFAULT_LINES


class Screen(Request[LogTail], tag="logs.screen"):
    """Get what a job's terminal shows now."""

    read_only: ClassVar[bool] = True

    session: str


class LogEvents(Struct):
    session: str
    state: str
    log_path: str
    events: list[LogEvent]
    # Whether there may be earlier events. They can be found in `log_path`.
    truncated: bool


class Errors(Request[LogEvents], tag="logs.errors"):
    """Get the last warnings and errors in a job's output."""

    read_only: ClassVar[bool] = True

    session: str
    limit: _Count = DEFAULT_LINES


class Place(Struct):
    """How far one file has been shown. `mark` is the bytes before `offset`, to see truncation."""

    inode: int
    offset: Annotated[int, Meta(ge=0, le=1 << 62)]
    mark: bytes


class Position(Struct):
    """Where to resume a log. A rotated one has two places, as the job may write to either file."""

    job_id: Annotated[str, Meta(pattern=r"^[\w.-]+$")]
    places: Annotated[list[Place], Meta(max_length=2)]


class LogLines(Struct):
    """New output. `unfinished` is a line with no end yet, such as a progress bar, as it stands."""

    lines: list[str]
    unfinished: str
    position: Position


class LogEnd(Struct):
    state: str
    exit_code: int | None


class Follow(Request[LogEnd], tag="logs.follow"):
    """Send `LogLines` until the job has ended: from `position`, or else from `lines` lines back."""

    read_only: ClassVar[bool] = True

    session: str
    lines: _Count = DEFAULT_LINES
    only_errors: bool = False
    position: Position | None = None

    def deadline_seconds(self) -> float:
        return math.inf
