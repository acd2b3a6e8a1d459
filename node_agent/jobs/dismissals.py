"""Problems that the user has seen and dismissed: `dismissed/<job id>.json`.

They lie outside the job's directory because remote-fleet's jobs have none.
"""

import os
from contextlib import suppress
from typing import Any

from node_agent.protocol import attention
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.store import cluster, durable

# These problems cannot be dismissed. They end with their cause, and the hint says how to end that.
_REMEDIES = {
    "question": "Answer it with `orca-ctl send {0}`, or end it with `orca-ctl stop {0}`.",
    "agent_error": "See `orca-ctl attach {0}`, or end it with `orca-ctl stop {0}`.",
    "no_report": "Go on with `orca-ctl send {0}`, or end it with `orca-ctl stop {0}`.",
    "held": "Release it with `orca-ctl retry`, or cancel it with `orca-ctl stop {0}`.",
    "leftovers": "End them with: orca-ctl stop {0}",
    "unknown": "End it with: orca-ctl stop {0}",
}


class _Dismissal(durable.Record):
    """One dismissed problem. A different reason, commit or report needs the user again."""

    reason: str
    tip_sha: str | None = None
    report: dict[str, Any] | None = None


def dismiss(job: JobStatus) -> None:
    """Dismiss the problem in `job.needs_you`, if there is one."""
    if job.needs_you is None:
        return
    if remedy := _REMEDIES.get(job.needs_you.reason):
        raise USAGE(
            f"{job.session} cannot be dismissed while this lasts: {job.needs_you.message[:200]}",
            remedy.format(job.session),
        )
    durable.write_json(_path(job.job_id), _dismissal_of(job))


def covers(job: JobStatus) -> bool:
    """Return whether the job's current problem has been dismissed."""
    if os.path.exists(_path(job.job_id)):
        with suppress(OrcaError):
            return durable.read_record(_path(job.job_id), _Dismissal) == _dismissal_of(job)
    return False


def forget(job_id: str) -> None:
    durable.remove_file(_path(job_id))


def _dismissal_of(job: JobStatus) -> _Dismissal:
    problem = attention.problem_of(job)
    reason = problem.reason if problem else ""
    if isinstance(job, WorkerStatus):
        return _Dismissal(reason, job.tip_sha, job.report)
    return _Dismissal(reason)


def _path(job_id: str) -> str:
    return cluster.stored_path(f"dismissed/{job_id}.json")
