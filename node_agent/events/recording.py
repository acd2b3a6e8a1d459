"""Recording a change: look at a job, and append an event if it differs from its last mark.

So any process may record any job at any time, and each change is still written once. Nothing here
raises, because no job may fail for the sake of its events.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from node_agent.events import changes, masking, notify_process, rows
from node_agent.events.journal import Journal, Writer
from node_agent.events.lines import Line, StoredEvent
from node_agent.events.rows import Subject
from node_agent.jobs import registry
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.events import timestamp
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.marks import mark_of
from node_agent.protocol.workers import WorkerStatus
from node_agent.system import failures

if TYPE_CHECKING:
    from node_agent.queue.batches import Batch

# How long to wait for the journal's lock: if someone waits for us, and if nobody does.
BRIEF_SECONDS, PATIENT_SECONDS = 2.0, 30.0
_TRIES = 5
# A job that had ended this long before it was first seen is history, and sends no notification.
_NEWS_SECONDS = 3600


def record_job(job: Job, lock_seconds: float = BRIEF_SECONDS) -> bool:
    """Record the job's state. Return False if that has to be tried again later."""
    return record(rows.of_job(job), lock_seconds)


@contextmanager
def before_and_after(job: Job) -> Iterator[None]:
    """Record the state that the block is about to end, however short it was, and the next one."""
    record_job(job)
    yield
    record_job(job)


def record_batch(batch: "Batch") -> None:
    """Record an entry that has no job, or a sweep."""
    own = rows.of_batch(batch)
    if batch.is_on_cluster:  # A compute node has no other way to learn them.
        notify_process.note_settings(batch.settings, own[0].journal)
    for subject in own:
        record(subject)


def record_landing(job: Job, tip: str, branch: str) -> None:
    """Record that the PM has merged a worker's commits, which nothing on the node shows."""
    journal, key = rows.of_job(job).journal, f"{job.id}/landed"
    event = StoredEvent(
        time=timestamp(time.time()),
        kind="landed",
        session=job.session,
        job_id=job.id,
        message=masking.one_line(f"in {branch}"),
    )
    with suppress(OrcaError, OSError), _writing(journal, BRIEF_SECONDS) as writer:
        if (previous := writer.latest(key)) is None or previous.mark != tip:
            writer.add(Line(key=key, mark=tip, event=event))


def record(subject: Subject, lock_seconds: float = BRIEF_SECONDS) -> bool:
    """Record a subject's state. Return False if that has to be tried again later."""
    try:
        for _ in range(_TRIES):
            # The mark is read before the job, and checked again under the lock. So a process that
            # looked earlier can never write after one that looked later.
            previous = subject.journal.latest(subject.id)
            row = subject.look()
            if row is None or (previous and previous.mark == mark_of(row)):
                return row is not None
            if _append(subject, row, previous, lock_seconds):
                return True
    except Exception as error:
        failures.explain(error)  # Leaves a report, if the error was not foreseen.
    return False


@contextmanager
def _writing(journal: Journal, lock_seconds: float) -> Iterator[Writer]:
    """Like `Journal.writing`, for an event whose loss must be reported as a gap."""
    try:
        with journal.writing(lock_seconds) as writer:
            yield writer
    except (OrcaError, OSError):
        journal.note_loss()
        raise


def _append(subject: Subject, row: JobStatus, previous: Line | None, lock_seconds: float) -> bool:
    """Write the event, unless another process has written one since `previous`."""
    if row.sweep and not changes.is_open(row):
        # Whoever finds that a sweep has ended records its points first, so the summary comes last.
        for point in _points_of(row.session, subject.batch_id):
            record(point, lock_seconds)
    rows.complete(row, subject)
    event = changes.event_for(row, previous)
    if event.message:
        worker = subject.job if isinstance(row, WorkerStatus) else None
        event.message = masking.one_line(event.message, worker)
        if event.needs_you:
            event.needs_you.message = event.message
    is_news = previous is not None or event.time > timestamp(time.time() - _NEWS_SECONDS)
    may_send = event.notable and is_news and notify_process.is_wanted(subject.journal)
    line = Line(key=subject.id, mark=mark_of(row), is_open=changes.is_open(row))
    with _writing(subject.journal, lock_seconds) as writer:
        if _identity(writer.latest(subject.id)) != _identity(previous):
            return False
        if not previous and _is_forgotten(row, event, writer):
            writer.add(line)
            return True
        if start := changes.missed_start(row, previous):
            writer.add(Line(key=subject.id, mark="started", is_open=True, event=start))
        claim = _keep_sweep_quiet(row, event, subject, writer)
        line.event, line.must_send = event, may_send and event.notable
        for added in filter(None, [line, claim]):
            writer.add(added)
    if line.must_send:
        notify_process.start(subject.journal)
    return True


def _identity(line: Line | None) -> tuple[str, int] | None:
    return (line.mark, line.number) if line else None


def _is_forgotten(row: JobStatus, event: StoredEvent, writer: Writer) -> bool:
    """Return whether a job with no mark may have had one, before old marks were dropped."""
    return not changes.is_open(row) and event.time <= writer.header.forgotten_before


def _keep_sweep_quiet(
    row: JobStatus, event: StoredEvent, subject: Subject, writer: Writer
) -> Line | None:
    """Leave a point notable only if it asks something, or is the first with its kind of problem.

    For such a first one, return the line that tells later points so.
    """
    is_asking = event.kind == "needs_you" and isinstance(row, WorkerStatus)
    if event.sweep is None or not event.notable or is_asking:
        return None
    key = f"{subject.batch_id}/{event.kind}"
    event.notable = event.needs_you is not None and writer.latest(key) is None
    return Line(key=key, mark="told", is_open=True) if event.notable else None


def _points_of(sweep: str, batch_id: str | None) -> list[Subject]:
    named = (job for job in registry.current() if job.session.startswith(f"{sweep}-"))
    return [one for one in map(rows.of_job, reversed(list(named))) if one.batch_id == batch_id]
