"""How a job has ended, or why it waits. `wait` ends on it, and `status` sorts by it."""

from typing import Literal

from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.workers import WorkerStatus

Outcome = Literal["done", "idle", "failed", "stopped", "blocked", "needs_input", "crashed"]


def outcome_of(job: JobStatus) -> Outcome | None:
    """Return the job's outcome; None while it is at work or being checked, or is unknown."""
    outcome = outcome_before_checks(job)
    is_checking = isinstance(job, WorkerStatus) and job.checking
    # A worker is idle for a moment between being sent a fix round and taking it up.
    return None if is_checking and outcome in ("done", "idle") else outcome


def outcome_before_checks(job: JobStatus) -> Outcome | None:
    """Like `outcome_of`, but a worker is done even while the node still checks its work."""
    if job.queue and job.queue.is_held:
        return "blocked"
    if job.state in ("queued", "unknown"):
        return None
    if not isinstance(job, WorkerStatus):
        return _of_process(job)
    if job.state == "running":
        return _of_live_worker(job)
    has_own_exit_code = job.backend == "custom" or job.one_shot
    if job.reported == "done" and has_own_exit_code and job.state == "failed":
        return _of_process(job)
    if job.reported is not None and job.reported != "running":
        return job.reported
    # An agent's interface has no reason to exit by itself, whatever code it gives.
    return _of_process(job) if has_own_exit_code or job.state == "stopped" else "crashed"


def _of_process(job: JobStatus) -> Outcome | None:
    if job.state == "running":
        return None
    if job.state == "failed":
        was_killed = 128 < (job.exit_code or 0) <= 128 + 64
        return "crashed" if was_killed else "failed"
    if job.state == "orphaned":
        return "crashed"
    return "done" if job.state == "succeeded" else "stopped"


def _of_live_worker(job: WorkerStatus) -> Outcome | None:
    if job.activity == "starting":
        return None
    if job.activity in ("needs_input", "auth_failed"):
        return "needs_input"
    if job.reported == "done":
        # Agents report first and commit afterwards, so the turn must be over.
        return None if job.activity == "working" else "done"
    if job.reported is not None and job.reported != "running":
        return job.reported
    # The end of a background task starts the agent's next turn.
    if job.activity == "idle" and not job.background_tasks:
        return "needs_input" if job.agent_error else "idle"
    return None
