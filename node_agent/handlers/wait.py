"""The node's side of `wait`. It polls, which costs only a few small reads each time."""

import time

from node_agent.handlers import listing, queue_following
from node_agent.handlers.status import job_status
from node_agent.jobs import lookup, records, state, undone
from node_agent.jobs.compat.exports import RemoteFleetRecord
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.jobs.undone import UndoneLaunch
from node_agent.protocol import attention
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.status import Status
from node_agent.protocol.wait import AwaitChange, Change
from node_agent.protocol.workers import WorkerStatus
from node_agent.queue import entries, process
from node_agent.queue.batches import Batch
from node_agent.queue.entries import Entry
from node_agent.system.context import Context
from node_agent.system.store import cluster

# Polling, since inotify sees neither a process die nor a write from another NFS client.
_POLL_SECONDS = 0.25
_LAST_LINES = 10

Followed = Job | RemoteFleetRecord | UndoneLaunch


def await_change(request: AwaitChange, context: Context) -> list[Change]:
    queued = {
        name: found
        for name, seen in request.sessions.items()
        if (found := queue_following.find(name, seen.job_id if seen else None))
    }
    followed = {
        name: lookup.require_job_or_undone(seen.job_id if seen else name, context.settings)
        for name, seen in request.sessions.items()
        if name not in queued
    }
    while True:
        began = time.monotonic()
        foreign = ForeignJobs(context.settings)
        changes = _changes_in_queue(queued, request, foreign, context) if queued else []
        for name in followed:
            seen = request.sessions[name]
            job = followed[name] = _after_any_undo(followed[name], context)
            # The mark is taken before the status, so that a change between the two is not missed.
            mark = _mark(job, foreign)
            if seen is None or mark != seen.mark:
                status = _describe(job, foreign, context)
                # If an undo began meanwhile, the next look says how it ended.
                if status.state != "unknown" or _after_any_undo(job, context) is job:
                    changes.append(Change(name, status, mark))
        if changes:
            return changes
        context.peer.receive(_pause_after(time.monotonic() - began))
        process.keep_up_with_slurm()


def _pause_after(look_seconds: float) -> float:
    """Return how long to sleep. A large sweep must not keep a cluster's file server busy."""
    return min(max(_POLL_SECONDS, 10 * look_seconds), 10) if cluster.name() else _POLL_SECONDS


def _changes_in_queue(
    queued: dict[str, Entry | Batch], request: AwaitChange, foreign: ForeignJobs, context: Context
) -> list[Change]:
    look, changes = queue_following.Look(context), []
    look.revive()
    for name, earlier in queued.items():
        found, seen = look.current(earlier), request.sessions[name]
        # A worker lives on after its entry has ended, and can be given more to do.
        may_change = found.is_open or entries.batch_of(found).kind == "worker"
        job = found.job() if isinstance(found, Entry) and may_change else None
        if job and state.judge(job).abandoned:
            job = None  # The queue starts it again.
        mark = f"{look.mark(found)} {job and _mark(job, foreign)}"
        if seen is None or mark != seen.mark:
            changes.append(Change(name, look.status(found), mark))
    return changes


def _after_any_undo(job: Followed, context: Context) -> Followed:
    """Undo the job's launch if it was interrupted, since nobody else may. Return what is left."""
    if not isinstance(job, Job):
        return job
    if state.judge(job).abandoned:
        listing.undo_interrupted_launches()
    if job.has(records.JOB):
        return job
    # It has been archived, or undone. A launcher that could report its failure leaves no trace.
    moved = lookup.find(job.id, context.settings)
    return moved or undone.find(job.id) or undone.of(job, "failed")


def _mark(job: Followed, foreign: ForeignJobs) -> str:
    if isinstance(job, UndoneLaunch):
        return "undone"
    if isinstance(job, RemoteFleetRecord):
        return foreign.describe(job).state
    verdict = state.judge(job)
    record = job.try_read(records.JOB, records.JobRecord)
    if record is None or record.kind != "worker":
        return verdict.state
    worker = listing.summarise(job, verdict, "", None)
    assert isinstance(worker, WorkerStatus)
    problem = attention.problem_of(worker)
    checked = f"{worker.checking} {worker.verified}"
    reason = problem and problem.reason
    return f"{worker.state} {worker.activity} {worker.reported} {checked} {reason}"


def _describe(job: Followed, foreign: ForeignJobs, context: Context) -> JobStatus:
    if isinstance(job, Job):
        return job_status(job, Status(log_tail_lines=_LAST_LINES), context)
    found = (
        foreign.describe(job)
        if isinstance(job, RemoteFleetRecord)
        else job.describe(context.settings.name)
    )
    listing.assess(found)
    return listing.with_details(found, None, Status(), _LAST_LINES)
