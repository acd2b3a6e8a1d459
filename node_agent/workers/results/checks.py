"""The checks that the node runs by itself when a worker reports done, and what is left of them.

What is due follows from files alone. So a worker is `checking` from the moment that it is done,
and whoever sees that can start the process which does the work, even after a crash or a reboot.
"""

from typing import Literal

from msgspec import Struct

from node_agent.jobs import allocation, records
from node_agent.jobs.registry import Job
from node_agent.protocol.config import Thresholds
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.outcomes import outcome_before_checks
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.store import durable
from node_agent.workers.results import verifications

FILE = "checks.json"
# The checking process holds the first. A cleanup takes the second to make it give way.
RUNNING_LOCK, GIVE_WAY_LOCK = "checks.lock", "checks-give-way.lock"

Step = Literal["verify", "fix"]


class FixRound(Struct):
    """One failure that goes back to the agent. It is on disk before the message is sent."""

    commit: str
    # It has been sent, or never will be.
    is_settled: bool = False
    # Why it has not been sent.
    obstacle: str | None = None

    @property
    def was_sent(self) -> bool:
        return self.is_settled and self.obstacle is None


class Checks(durable.Record, kw_only=True):
    """What the checks need in place of a controller. Only the checking process changes it."""

    if_damaged = "Delete the file. The node then no longer checks this worker by itself."

    settings: NodeSettings
    setup_command: str | None = None
    max_fix_rounds: int = 0
    # The limits in the PM's config, which a worker must pass again to take a fix round.
    limits: Thresholds | None = None
    max_workers: int | None = None
    rounds: list[FixRound] = []

    @property
    def open_round(self) -> FixRound | None:
        return self.rounds[-1] if self.rounds and not self.rounds[-1].is_settled else None

    @property
    def rounds_sent(self) -> int:
        return sum(one.was_sent for one in self.rounds)


def read(job: Job) -> Checks | None:
    """Return None if the worker has no verify command, or was started by release 0.1."""
    return job.try_read(FILE, Checks)


def write(job: Job, checks: Checks) -> None:
    durable.write_json(job.path(FILE), checks)


def add_state(status: WorkerStatus, job: Job) -> None:
    """Fill in the fields about verifying. Call it once all the others are filled in."""
    checks = read(job)
    result = verifications.read(job, status.tip_sha) if status.tip_sha else None
    if result:
        status.verified, status.verify_failure = result.passed, result.failure
        status.verify_output = result.output
    if checks is None:
        return
    status.checking = _step(job, checks, result, status) is not None
    if checks.max_fix_rounds:
        status.fix_rounds, status.fix_rounds_used = checks.max_fix_rounds, checks.rounds_sent
        last = checks.rounds[-1] if checks.rounds else None
        status.fix_obstacle = last.obstacle if last and last.commit == status.tip_sha else None


def next_step(job: Job, checks: Checks, status: WorkerStatus) -> Step | None:
    result = verifications.read(job, status.tip_sha) if status.tip_sha else None
    return _step(job, checks, result, status)


def _step(
    job: Job, checks: Checks, result: verifications.VerificationRecord | None, status: WorkerStatus
) -> Step | None:
    if status.state == "stopped" or status.cleaned_up or job.has(records.STOP):
        return None
    if job.is_on_cluster and allocation.is_given_up(job):  # No check can run any more.
        return None
    if checks.open_round:
        return "fix"
    if outcome_before_checks(status) != "done" or not status.commits_ahead:
        return None
    if result is None:
        return "verify"
    is_new = all(one.commit != result.commit for one in checks.rounds)
    has_rounds_left = checks.rounds_sent < checks.max_fix_rounds
    # With no output, the commands themselves could not be run, which no agent can fix.
    return "fix" if result.output is not None and is_new and has_rounds_left else None
