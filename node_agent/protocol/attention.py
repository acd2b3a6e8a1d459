"""The one definition of "needs you", shared by `status`, `wait` and MCP.

To add a reason, name it in `jobs.Reason` and return it from `_failure` or `_worker_problem`.
"""

import time
from typing import Literal

from node_agent.protocol.jobs import JobStatus, Need
from node_agent.protocol.outcomes import Outcome, outcome_of
from node_agent.protocol.workers import WorkerStatus

Group = Literal["needs_you", "to_review", "under_way", "to_clean_up", "earlier"]
# In the order in which `status` lists them.
GROUPS: tuple[Group, ...] = ("needs_you", "to_review", "under_way", "to_clean_up", "earlier")

# The work itself ended well, so `wait` shows these and still exits 0.
WARNINGS = ("nothing_committed", "leftovers")
# A plain job's failure that nobody dismisses stops needing you after this long.
FAILURE_SECONDS = 7 * 86400


def assess(job: JobStatus) -> None:
    """Set `job.needs_you`. Call it once every other field has been filled in."""
    is_settled = job.dismissed or _is_history(job) or _is_merged(job)
    job.needs_you = _process_problem(job) if is_settled else problem_of(job)


def problem_of(job: JobStatus) -> Need | None:
    """Return what is wrong with the job, even if that is old or was dismissed."""
    if job.state == "unknown":
        return _process_problem(job)
    if job.queue and job.queue.is_held:
        return Need("held", job.queue.reason or "it is held in the queue")
    outcome = outcome_of(job)
    problem = _worker_problem(job, outcome) if isinstance(job, WorkerStatus) else None
    return problem or _failure(job, outcome) or _process_problem(job)


def group_of(job: JobStatus) -> Group:
    """Return the part of `status` in which a job belongs. Call `assess` first."""
    if job.needs_you:
        return "needs_you"
    outcome = outcome_of(job)
    if isinstance(job, WorkerStatus) and job.checking and not job.superseded:
        return "under_way"
    if outcome is None:
        return "under_way" if job.state in ("queued", "running") else "earlier"
    if not isinstance(job, WorkerStatus) or _is_history(job):
        return "earlier"
    return (
        "to_review"
        if outcome == "done" and not (job.dismissed or _is_merged(job))
        else "to_clean_up"
    )


def _worker_problem(worker: WorkerStatus, outcome: Outcome | None) -> Need | None:
    if outcome == "needs_input":
        if worker.activity != "needs_input" and worker.agent_error:
            return Need("agent_error", worker.agent_error)
        return Need("question", worker.question or "held up at a screen")
    if outcome == "idle" and worker.question:
        return Need("question", worker.question)
    if outcome == "idle":
        return Need("no_report", worker.last_message or "its turn ended with no report")
    if outcome in ("blocked", "failed", "stopped") and outcome == worker.reported:
        if outcome == worker.state == "stopped":
            return None
        blocker = (worker.report or {}).get("blocker")
        message = str(blocker) if blocker else f"it reported {outcome}"
        return Need("blocked" if outcome == "blocked" else "failed", message)
    # A worker that is still at work may be fixing the failure, which must not end a `wait`.
    if worker.verify_failure and outcome is not None:
        return Need("verify_failed", f"verify failed: {worker.verify_failure}")
    if outcome == "done" and worker.commits_ahead == 0:
        return Need("nothing_committed", "done, nothing committed")
    return None


def _failure(job: JobStatus, outcome: Outcome | None) -> Need | None:
    # A worker that was done, and only waited at its prompt, has lost nothing to the limit.
    if job.time_limit_reached and outcome != "done":
        return Need("time_limit", job.note or "it was stopped at its time limit")
    if job.sweep and outcome == "failed":
        return Need("failed", f"{job.sweep.failed:,} of {job.sweep.total:,} points failed")
    if job.failed_stage:
        return Need("failed_stage", "; ".join(filter(None, [str(job.failed_stage), job.note])))
    if outcome == "crashed" and job.state == "succeeded":
        return Need(outcome, job.note or "its agent exited with no final report")
    if outcome == "failed" or outcome == "crashed":
        ending = outcome if job.exit_code is None else f"exit code {job.exit_code}"
        return Need(outcome, job.note or ending)
    return None


def _process_problem(job: JobStatus) -> Need | None:
    """Return a problem that may still hold a name, memory or a GPU, and so never expires."""
    # remote-fleet's jobs may stay unknown for ever, and hold nothing.
    if job.state == "unknown" and job.tool == "orca-fleet":
        return Need("unknown", job.note or "its state is unknown")
    if job.leftovers:
        names = ", ".join(process.name for process in job.leftovers)
        return Need("leftovers", f"left running: {names}")
    return None


def _is_merged(job: JobStatus) -> bool:
    """Whether all its commits are merged, and it is not asking for something more."""
    if not (isinstance(job, WorkerStatus) and job.merged_into):
        return False
    return not job.question and outcome_of(job) in ("done", "idle", "stopped")


def _is_history(job: JobStatus) -> bool:
    if job.state in ("queued", "running"):
        return False
    if isinstance(job, WorkerStatus):
        return job.cleaned_up or job.superseded
    oldest = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() - FAILURE_SECONDS))
    return job.superseded or (job.finished_at or job.started_at or "") < oldest
