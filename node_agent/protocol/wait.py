"""Waiting for jobs to change."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol import attention
from node_agent.protocol.errors import Exit
from node_agent.protocol.frames import Request
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.outcomes import Outcome, outcome_of
from node_agent.protocol.sessions import MAX_SESSIONS
from node_agent.protocol.workers import WorkerStatus

Until = Literal["done", "idle"]
Ending = Outcome | Literal["unknown"]


class Change(Struct):
    """A job that has changed. `mark` differs whenever its outcome may. `name` is as asked for."""

    name: str
    job: JobStatus | WorkerStatus
    mark: str


class Seen(Struct):
    """A job as it was last seen. The id keeps a later job of its name from being taken for it."""

    job_id: str
    mark: str


class AwaitChange(Request[list[Change]], tag="wait.await_change"):
    """Reply with the jobs that differ from what was seen of them, as soon as there is one."""

    read_only = True

    sessions: Annotated[dict[str, Seen | None], Meta(min_length=1, max_length=MAX_SESSIONS)]

    def deadline_seconds(self) -> float:
        return float("inf")


class Waited(Struct):
    """One job's outcome: `pending` if `any_one` did not wait for it. With no answer, no `job`."""

    node: str
    session: str
    outcome: Ending | Literal["pending", "timed_out"]
    job: JobStatus | WorkerStatus | None = None


class WaitResult(Struct, omit_defaults=True):
    """The result of a wait. Jobs that finished or need you come first, earliest first."""

    timed_out: bool
    jobs: list[Waited]
    # Why a glob could not be matched on a node, by the node's name.
    failed_nodes: dict[str, str] = {}

    def exit_code(self) -> int:
        if self.timed_out:
            return Exit.TIMEOUT
        is_well = all(waited.outcome in ("done", "idle", "pending") for waited in self.jobs)
        if not is_well:
            return Exit.NEEDS_ATTENTION
        return Exit.UNREACHABLE if self.failed_nodes else Exit.OK


def ending_of(job: JobStatus, until: Until) -> Ending | None:
    """Return how a wait for `job` ends, or None if it goes on. Whatever needs you ends it."""
    outcome, problem = outcome_of(job), attention.problem_of(job)
    if problem is None or problem.reason in attention.WARNINGS:
        return outcome
    if problem.reason == "unknown":
        return None if job.slurm and job.slurm.is_unreachable else "unknown"
    if outcome == "idle":
        return "idle" if until == "idle" else "needs_input"
    return "failed" if outcome == "done" else outcome or "needs_input"
