"""The options that put a launch or a spawn in a node's queue, and what is known of an entry."""

import math
import re
from typing import Annotated

from msgspec import Struct

from node_agent.protocol import each
from node_agent.protocol.errors import TOO_LARGE, USAGE, Code, Exit
from node_agent.protocol.limits import MAX_SECONDS
from node_agent.protocol.options import Option

MAX_POINTS = 10_000
MAX_DEPENDENCIES = 1000

_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"(\d+(?:\.\d+)?) ?([dhms])"

DEPENDENCY_CYCLE = Code("DEPENDENCY_CYCLE", Exit.USAGE, "An entry would wait for itself.")
CANNOT_RETRY = Code(
    "CANNOT_RETRY", Exit.REFUSED, "The job has not ended, or its request is not wholly on record."
)


class QueueOptions(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The options that launches and spawns share. All but `time_limit` imply `enqueue`."""

    enqueue: Annotated[
        bool, Option("--enqueue", "Leave it in the node's queue, to start when there is room.")
    ] = False
    after: Annotated[
        list[str],
        Option("--after SESSIONS", "Queue it until these names or globs have succeeded."),
    ] = []
    after_any: Annotated[
        list[str], Option("--after-any SESSIONS", "Queue it until these have ended in any way.")
    ] = []
    each: Annotated[
        dict[str, list[str]],
        Option("--each K=V1,V2", "Queue one point for each value, which takes the place of {K}."),
    ] = {}
    retries: Annotated[
        int | None,
        Option("--retries N", "Queue it, and rerun a failure up to N times.", 0, 1000),
    ] = None
    priority: Annotated[
        int | None,
        Option("--priority N", "Queue it ahead of lower priorities; 0 is usual.", -1000, 1000),
    ] = None
    time_limit: Annotated[
        str | None,
        Option("--time-limit DURATION", "Stop it once it has run this long: 90s, 45m, 1h30m, 2d."),
    ] = None

    def is_queued(self) -> bool:
        has_number = self.retries is not None or self.priority is not None
        return bool(self.enqueue or self.after or self.after_any or self.each or has_number)

    def point_count(self) -> int:
        return math.prod(map(len, self.each.values()))

    def time_limit_seconds(self) -> float | None:
        return None if self.time_limit is None else parse_duration(self.time_limit)


class QueueInfo(Struct, kw_only=True):
    """What the queue knows of a job. `position` and `reason` are set while it waits."""

    # 1 is the next to start, if it is ready and fits.
    position: int | None = None
    reason: str | None = None
    # It will not start until you act: what it comes after has failed, or its sweep is paused.
    is_held: bool = False
    priority: int = 0
    # Counted from 1.
    attempt: int = 1
    retries_left: int = 0
    # The sweep that it is a point of, and its value for each key of `--each`.
    sweep: str | None = None
    values: dict[str, str] = {}


class SweepCounts(Struct):
    """How many of a sweep's points are in each state."""

    total: int
    queued: int
    running: int
    succeeded: int
    failed: int
    stopped: int

    def __str__(self) -> str:
        counts = ((getattr(self, name), name) for name in self.__struct_fields__[1:])
        total = "1 point" if self.total == 1 else f"{self.total:,} points"
        return f"{total}: " + ", ".join(f"{n:,} {name}" for n, name in counts if n)


def parse_duration(text: str) -> float:
    """Return the seconds in `90`, `90s`, `45m`, `1h30m` or `2d`."""
    words = text.strip().lower()
    words += "s" if re.fullmatch(r"[\d.]+", words) else ""
    if not re.fullmatch(f"(?:{_DURATION_PART} ?)+", words):
        raise USAGE(f"{text[:40]!r} is not a duration", "Write it like 90s, 45m, 1h30m or 2d.")
    seconds = sum(float(n) * _SECONDS_IN[unit] for n, unit in re.findall(_DURATION_PART, words))
    if not 0 < seconds <= MAX_SECONDS:
        raise USAGE(f"--time-limit must be more than 0 and at most {MAX_SECONDS:,} seconds")
    return seconds


def format_duration(seconds: float) -> str:
    """Return `seconds` as `parse_duration` reads it."""
    parts = []
    for unit, size in _SECONDS_IN.items():
        count, seconds = divmod(seconds, size) if size > 1 else (seconds, 0)
        parts += [f"{count:g}{unit}"] if count else []
    return "".join(parts)


def check_queue_options(options: QueueOptions) -> None:
    """Refuse what no queue could take. The PM checks before it connects, and the node again."""
    options.time_limit_seconds()
    each.check(options.each)
    if (count := options.point_count()) > MAX_POINTS:
        raise TOO_LARGE(
            f"that makes {count:,} points; the limit is {MAX_POINTS:,}",
            "Split the sweep, or let each job run several points.",
        )
    if len(options.after) + len(options.after_any) > MAX_DEPENDENCIES:
        raise TOO_LARGE(
            f"--after names more than {MAX_DEPENDENCIES:,} sessions", "Use a glob, such as 'sw-*'."
        )
