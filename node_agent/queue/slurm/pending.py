"""What `status` says of a cluster's points while they have no job."""

import re
from collections import Counter

from node_agent.jobs.runners.slurm import listing
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.slurm import SlurmInfo
from node_agent.queue import batches
from node_agent.queue.batches import Batch
from node_agent.queue.dependencies import UnmetDependency
from node_agent.queue.slurm_jobs import OPEN, REQUEUED, SPENT, WAITING, SlurmJob

# Slurm has usually tried to schedule a job this long after its submission.
_SCHEDULING_SECONDS = 4
_SHOWN_IDS = 10
# Slurm accepts a job that asks for more than it may have, and leaves it pending for ever.
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|DependencyNeverSatisfied|(QOS|Assoc)Max\w+PerJob\w*"
)
# It is what a batch waits for when nothing of ours holds it up.
TURN = UnmetDependency("pending in Slurm")


def wait_of(batch: Batch) -> UnmetDependency:
    if batch.slurm_refusal:
        return UnmetDependency(f"Slurm refuses it: {' '.join(batch.slurm_refusal.split())}", True)
    if reason := _lasting_reason(batch):
        fix = "stop it, and ask for what the site allows"
        return UnmetDependency(f"Slurm will not start it ({reason}); {fix}", True)
    return TURN


def describe(status: JobStatus, batch: Batch, point: int | None) -> None:
    """Add Slurm's id and reason to the row of a point, or with None to that of the whole sweep."""
    jobs = [job for job in batch.slurm_jobs if point is None or job.state_of(point) != SPENT]
    ids = [job.id if point is None else job.id_of(point) for job in jobs]
    status.slurm = SlurmInfo(job_id=",".join(filter(None, ids[:_SHOWN_IDS])) or None)
    if status.state not in ("queued", "running") or status.queue is None:
        return
    known = listing.read()
    reasons = Counter(
        _reason(known, job, one)
        for job in jobs
        for one in (job.points(WAITING) if point is None else [point])
        if batch.states[one] == batches.QUEUED
    )
    status.slurm.reason = next((reason for reason, _ in reasons.most_common() if reason), None)
    if status.queue.reason == TURN.reason:
        was_requeued = point is not None and any(job.state_of(point) == REQUEUED for job in jobs)
        status.queue.reason = _in_words(status.slurm, bool(reasons), was_requeued)
        if batch.kind == "worker" and not reasons:
            from node_agent.queue.slurm import worker_room

            status.queue.reason = worker_room.share_of(batch).obstacle or status.queue.reason
    if not status.queue.is_held and (why := doubt(batch)):
        status.state, status.note, status.slurm.is_unreachable = "unknown", why, True
        if status.queue.reason == TURN.reason:  # That is just what we do not know.
            status.queue.reason = None


def awaits_first_look(batch: Batch) -> bool:
    """Return whether the batch has a job that squeue was not yet, or too soon, asked about."""
    known = listing.read()
    return (
        not known.error
        and any(
            job.gate == OPEN  # Otherwise we know the reason ourselves.
            and known.asked_at < job.changed_at + _SCHEDULING_SECONDS
            and any(not _reason(known, job, point) for point in job.points(WAITING)[-1:])
            for job in batch.slurm_jobs
        )
    )


def _reason(known: listing.Listing, job: SlurmJob, point: int) -> str | None:
    return next((row.reason for row in _pending_rows(known, job, point)), None)


def _lasting_reason(batch: Batch) -> str | None:
    """Return Slurm's reason for not starting the batch, if no amount of waiting would help."""
    known = listing.read()
    for job in batch.slurm_jobs:
        for point in job.points(WAITING)[-1:]:
            for row in _pending_rows(known, job, point):
                # With a choice of partitions, the reason may hold for only one of them.
                if _NEVER_STARTS.fullmatch(row.reason) and "," not in row.partitions:
                    return row.reason
    return None


def _pending_rows(known: listing.Listing, job: SlurmJob, point: int) -> list[listing.Row]:
    rows = known.rows_of(job.name, job.task_of(point)) if known.asked_at > job.changed_at else []
    return [row for row in rows if row.state == "PENDING" and row.reason != "None"]


def _in_words(info: SlurmInfo, is_submitted: bool, was_requeued: bool) -> str:
    if not is_submitted:
        return "waiting to be submitted to Slurm"
    words = "interrupted, and waiting for Slurm to requeue it" if was_requeued else TURN.reason
    return f"{words}: {info.reason}" if info.reason else words


def doubt(batch: Batch) -> str | None:
    """Return why the state of the batch's open points is not known, if it is not."""
    known, jobs = listing.read(), batch.slurm_jobs
    if known.error and known.asked_at > max((job.changed_at for job in jobs), default=0):
        return known.error
    if batch.slurm_failed_at and any(job.id is None for job in jobs):
        return "sbatch's reply was lost, and Slurm has not said since whether it has the job"
    return None
