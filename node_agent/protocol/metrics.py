"""Comparing jobs by the last number that each has logged under a name."""

import math
from typing import Annotated

from msgspec import Meta, Struct

from node_agent.protocol.errors import USAGE
from node_agent.protocol.frames import Request
from node_agent.protocol.jobs import State
from node_agent.protocol.sessions import MAX_SESSIONS, SessionFailure, check_sessions, natural_order

MAX_NAME_CHARS = 200
MAX_HISTORY = 1000


class Score(Struct, kw_only=True):
    """One job's or entry's number. `values` are those of `--each`, if it is a point of a sweep."""

    node: str
    session: str
    job_id: str
    state: State
    sweep: str | None = None
    values: dict[str, str] = {}
    # None if it has logged none. JSON has null for NaN and infinity too, but not in `text`.
    number: float | None = None
    # The number as it was printed.
    text: str | None = None
    # If asked for: some of its numbers from the first to the last, each after its count from 1.
    history: list[tuple[int, float]] = []
    workdir: str | None = None
    # Why its log was not searched.
    problem: str | None = None

    def rank(self) -> tuple[int, float, list[str]]:
        """Return what scores are sorted by: numbers from the lowest, then NaN, then none."""
        name = natural_order(self.session)
        if self.number is None:
            return 2, 0, name
        return (1, 0, name) if math.isnan(self.number) else (0, self.number, name)


class Scores(Struct):
    """`scores` are in the order of `Score.rank`. `failures` are the nodes that did not answer,
    and the names that no node has.
    """

    metric: str
    scores: list[Score]
    failures: list[SessionFailure] = []

    def exit_code(self) -> int:
        """Return 0 if anything was found, and otherwise the exit code of the first failure."""
        return self.failures[0].exit_code if self.failures and not self.scores else 0


class Metric(Request[Scores], tag="metrics.metric"):
    """Find the number in the log of each of these sessions. A sweep's name means its points."""

    read_only = True

    sessions: Annotated[list[str], Meta(max_length=MAX_SESSIONS)]
    name: str
    # How many of each log's numbers to return besides, at most.
    history: Annotated[int, Meta(ge=0, le=MAX_HISTORY)] = 0


def check_metric(request: Metric) -> None:
    if not request.sessions:
        raise USAGE("--metric needs sessions", "Name a sweep, some jobs, or a glob such as 'sw-*'.")
    check_sessions(request.sessions)
    name = request.name
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_CHARS):
        raise USAGE(f"{name[:40]!r} cannot be a metric's name", "Write it as the log does.")
