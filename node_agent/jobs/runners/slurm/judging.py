"""Judging a cluster's job from its records and the shared listing. Its pids are never looked at."""

from contextlib import suppress

from node_agent.jobs import allocation, records, verdicts
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.slurm import listing
from node_agent.jobs.verdicts import Verdict
from node_agent.protocol.errors import STATE_UNREADABLE
from node_agent.protocol.slurm import Cause
from node_agent.system.store import durable

CAUSES: dict[str, Cause] = {
    "TIMEOUT": "time_limit",
    "DEADLINE": "time_limit",
    "OUT_OF_MEMORY": "out_of_memory",
    "NODE_FAIL": "node_failure",
    "BOOT_FAIL": "node_failure",
    "PREEMPTED": "preemption",
    "CANCELLED": "cancellation",
}
_NOTES = {"COMPLETING": "Slurm is ending it", "SUSPENDED": "Slurm has suspended it"}


def judge(job: Job) -> Verdict:
    verdict = verdicts.recorded_or(job, _judge_unended)
    verdict.left_processes = False  # Nothing outlives the allocation.
    return verdict


def allocation_of(job: Job) -> records.AllocationRecord:
    if found := job.read(records.ALLOCATION, records.AllocationRecord):
        return found
    raise STATE_UNREADABLE(f"{job.path(records.ALLOCATION)} is missing")


def has_now(job: Job, name: str) -> bool:
    """Like `Job.has`, for a file that another host writes. NFS remembers that one was absent."""
    return name in durable.list_directory(job.directory)


def record_lost_end(job: Job, likely_cause: Cause | None) -> None:
    """Write the exit record of a job whose allocation is over, if its supervisor wrote none."""
    from node_agent.jobs import ending  # Slow to load, and seldom needed.
    from node_agent.jobs.log import follower

    if has_now(job, records.EXIT) or not job.has(records.JOB):
        return
    was_stopped = job.has(records.STOP_REQUEST)
    cause = allocation.cause_of_end(job, was_stopped=was_stopped)
    if cause := cause if cause or was_stopped else likely_cause:
        durable.write_json(job.path(records.DETAIL), records.DetailRecord(ended_by=cause))
        result = allocation.exit_record(cause, None)
        ending.finish(job, result, lambda: follower.catch_up(job.record.log_path))
    else:
        ending.finish_unsupervised(job, stopped_on_purpose=was_stopped)


def _judge_unended(job: Job) -> Verdict:
    ours, known = allocation_of(job), listing.read()
    if known.error and known.asked_at > job.record.started_at:
        return Verdict("unknown", note=known.error, is_slurm_unreachable=True)
    rows = known.rows_of(ours.name, ours.task)
    row = next((row for row in rows if row.slurm_id == ours.slurm_id), None)
    if row is None or not (row.has_ended or row.restarts > ours.restarts):
        return Verdict("running", note=_NOTES.get(row.state) if row else None)
    # Only a node that has failed leaves no word of why its job was requeued.
    cause = "node_failure" if row.restarts > ours.restarts else CAUSES.get(row.state)
    with suppress(OSError):
        record_lost_end(job, cause)
    return verdicts.recorded(job) or Verdict("orphaned")
