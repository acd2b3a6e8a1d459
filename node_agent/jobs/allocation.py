"""Why Slurm ended a cluster's job, and what that means for the job's records and its status.

Slurm's own answer is gone minutes later. But before it signals a job, it writes the reason to the
job's output file, and that stays.
"""

import os
import re
import time
from contextlib import suppress

from node_agent.jobs import records
from node_agent.jobs.registry import Job
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.slurm import Cause, SlurmInfo

_READ_BYTES = 1 << 16
# NFS may show a file's time as it was a minute ago.
_SILENCE_SECONDS = 120
# The first that matches counts, since most of these lines also say CANCELLED.
_SIGNS: dict[Cause, str] = {
    "out_of_memory": r"oom[-_]kill|[Ee]xceeded (\w+ )?memory limit",
    "time_limit": "DUE TO TIME LIMIT",
    "preemption": "DUE TO PREEMPTION",
    "node_failure": "DUE TO NODE FAILURE",
    "requeue": "DUE TO JOB REQUEUE",
    "cancellation": r"\*\*\* JOB .* CANCELLED AT",
}
_NOTES: dict[Cause, str] = {
    "out_of_memory": "out of memory: it used more than Slurm had given it; see --memory",
    "time_limit": "it was stopped at its time limit",
    "preemption": "Slurm preempted it",
    "node_failure": "its compute node failed",
    "requeue": "Slurm requeued it",
    "cancellation": "it was cancelled from outside, as by scancel",
}


def read_output(path: str, offset: int = 0) -> str | None:
    """Return what Slurm and our own script wrote to a Slurm job's output, if it has any."""
    with suppress(OSError), open(path, "rb") as file:
        file.seek(offset)
        return file.read(_READ_BYTES).decode(errors="replace")
    return None


def cause_of_end(job: Job, *, was_stopped: bool) -> Cause | None:
    """Return why Slurm ended the job, as far as files tell. `stop` itself is no such cause."""
    if was_stopped and (request := job.try_read(records.STOP_REQUEST, records.StopRequest)):
        return "time_limit" if request.is_for_time_limit else None
    found = job.try_read(records.ALLOCATION, records.AllocationRecord)
    output = (found and read_output(found.output_path, found.output_offset)) or ""
    return next((cause for cause, sign in _SIGNS.items() if re.search(sign, output)), None)


def show_it_is_held(job: Job) -> None:
    """Tell other hosts that the allocation of an ended job is still in use."""
    with suppress(OSError):
        os.utime(job.path(records.ALLOCATION))


def is_given_up(job: Job) -> bool:
    """Return whether the job has ended, and its allocation has shown no life for some time."""
    with suppress(OSError):
        last = max(os.stat(job.path(name)).st_mtime for name in (records.EXIT, records.ALLOCATION))
        return time.time() - last > _SILENCE_SECONDS
    return False


def exit_record(cause: Cause, exit_code: int | None) -> records.ExitRecord:
    """Return the exit record of a job that Slurm ended. What someone chose to do is a stop."""
    if cause in ("time_limit", "cancellation", "requeue"):
        return records.ExitRecord("stopped", 143, time.time())
    return records.ExitRecord("failed", exit_code or None, time.time())


def amended(
    job: Job, result: records.ExitRecord, detail: records.DetailRecord
) -> tuple[records.ExitRecord, records.DetailRecord]:
    """Correct what a supervisor saw, which was only a signal, by Slurm's reason for sending it."""
    if detail.out_of_memory:
        detail.ended_by = "out_of_memory"
        return result, detail
    was_stopped = result.state == "stopped"
    cause = cause_of_end(job, was_stopped=was_stopped)
    if cause is None:
        return result, detail
    own_code = detail.program_exit_code if was_stopped else result.exit_code
    corrected = exit_record(cause, result.exit_code)
    corrected.leftovers = result.leftovers
    return corrected, records.DetailRecord(program_exit_code=own_code, ended_by=cause)


def add_to(status: JobStatus, job: Job, *, is_unreachable: bool) -> None:
    """Add to a job's status where Slurm ran it, and why Slurm ended it."""
    status.slurm = SlurmInfo(is_unreachable=is_unreachable)
    if found := job.try_read(records.ALLOCATION, records.AllocationRecord):
        status.slurm.job_id, status.slurm.node = found.shown_id, found.node
    if status.state in ("running", "unknown", "succeeded"):
        return
    detail = job.try_read(records.DETAIL, records.DetailRecord)
    cause = detail.ended_by if detail else None
    # Slurm reports the kernel's kills only after the job's script has ended.
    if not cause and status.state != "stopped":
        late = cause_of_end(job, was_stopped=False)
        cause = late if late == "out_of_memory" else None
    if cause:
        status.slurm.ended_by = cause
        status.note = _NOTES[cause]
        status.time_limit_reached = cause == "time_limit"
    elif status.state == "orphaned":
        status.note = "its Slurm job ended with no supervisor to record how"
