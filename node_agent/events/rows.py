"""Looking at one job or entry as `status` would. Each look gives None while there is no telling."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from node_agent.events import places
from node_agent.events.journal import Journal
from node_agent.jobs import describe, dismissals, queue_link, records, registry, state
from node_agent.jobs.registry import Job
from node_agent.jobs.undone import UndoneLaunch
from node_agent.protocol import attention
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.queue import QueueInfo
from node_agent.protocol.slurm import SlurmInfo
from node_agent.protocol.workers import WorkerStatus

if TYPE_CHECKING:
    from node_agent.queue.batches import Batch

# An agent that has not taken up a message after this long is really idle.
_TAKE_UP_SECONDS = 30


class Subject(NamedTuple):
    """Something that `status` has a row for."""

    journal: Journal
    id: str
    look: Callable[[], JobStatus | None]
    job: Job | None = None
    batch_id: str | None = None


def of_job(job: Job) -> Subject:
    record = job.try_read(records.JOB, records.JobRecord)
    batch_id = record and queue_link.batch_id_in(record.operation_id)
    look = partial(_look_at_job, job.directory)
    return Subject(places.journal_for(job.directory), job.id, look, job, batch_id or None)


def of_batch(batch: "Batch") -> list[Subject]:
    """List a single entry; or the points of a sweep that could not start, and then the sweep."""
    from node_agent.queue import entries, store

    journal = places.journal_for(store.directory_of(batch.id))
    points = list(batch.errors) if batch.is_sweep else [0]
    ids = [(entries.Entry(batch, point).id, point) for point in points]
    return [
        Subject(journal, row_id, partial(_look_in_queue, batch.id, point), batch_id=batch.id)
        for row_id, point in [*ids, *[(batch.id, None)] * batch.is_sweep]
    ]


def of_undone(launch: UndoneLaunch) -> Subject:
    return Subject(places.everywhere()[0], launch.job_id, partial(launch.describe, ""))


def settled(row: JobStatus | None) -> JobStatus | None:
    """Fill in whether the row's problem has been dismissed."""
    if row:
        row.dismissed = dismissals.covers(row)
    return row


def complete(row: JobStatus, subject: Subject) -> None:
    """Add what only an event needs, and so is not read at every look."""
    if subject.job:
        with suppress(OrcaError):  # Another job's damaged record must not cost this one its event.
            _add_relatives(row, subject.job, is_queued=subject.batch_id is not None)
    attention.assess(row)


def _add_relatives(row: JobStatus, job: Job, *, is_queued: bool) -> None:
    """Add the job's sweep, and whether a later job or attempt has taken its place."""
    has_problem = attention.problem_of(row) is not None
    if is_queued:
        from node_agent.queue import entries, progress

        if entry := entries.of_job(job):
            row.queue = QueueInfo(sweep=entry.batch.session if entry.batch.is_sweep else None)
            if has_problem:
                progress.catch_up(entry.batch)
                row.superseded = entry.operation_id != job.record.operation_id
    if has_problem and row.state != "running":
        row.superseded |= any(_takes_over(later, job) for later in registry.named(job.session))


def _takes_over(other: Job, job: Job) -> bool:
    is_later = registry.stamp_of(other.id) > registry.stamp_of(job.id)
    return is_later and (job.record.kind != "worker" or other.record.kind == "worker")


def _look_at_job(directory: str) -> JobStatus | None:
    job = Job(directory)
    verdict = state.judge(job)
    if verdict.starting or verdict.abandoned or not job.has(records.JOB):
        return None
    row = describe.describe(job, verdict, "", None)
    record = job.try_read(records.JOB, records.JobRecord)
    if record is None or record.kind != "worker":
        return settled(row)
    from node_agent.protocol.status import Status
    from node_agent.workers import status
    from node_agent.workers.repos import cleanups

    # A cleanup takes away the report and the branch before it records that it has.
    if cleanups.is_under_way(job.session):
        return None
    worker = status.describe(job, row, Status())
    is_passing = cleanups.is_under_way(job.session) or _is_between_turns(job, worker)
    return None if is_passing else settled(worker)


def _is_between_turns(job: Job, worker: WorkerStatus) -> bool:
    """Return whether an idle agent is only about to take up a message, or to exit."""
    if worker.activity != "idle" or worker.checking:
        return False
    from node_agent.workers.agents import activity

    sent_at = activity.read(job).follow_up_at or 0
    is_unread = (worker.activity_since or 0) < sent_at > time.time() - _TAKE_UP_SECONDS
    return is_unread or worker.one_shot


def _look_in_queue(batch_id: str, point: int | None) -> JobStatus | None:
    from node_agent.queue import batches, entries, progress, store
    from node_agent.queue.describing import Describer

    batch = store.read(batch_id)
    if batch is None:
        return None
    progress.catch_up(batch)
    if point is None:
        return settled(Describer("", with_positions=False).row(batch))
    entry = entries.Entry(batch, point)
    # Once an attempt has begun, its job has the row, unless there never was one.
    has_row = entry.is_open or point in batch.errors or entry.state == batches.STOPPED
    if not has_row or entry.job():
        return None
    row = Describer("", with_positions=False).row(entry)
    if batch.is_on_cluster and entry.state == batches.STOPPED and point in batch.errors:
        row.slurm = SlurmInfo(ended_by="cancellation")  # Our own `stop` leaves no error.
    return settled(row)
