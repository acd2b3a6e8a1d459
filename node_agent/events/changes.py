"""The event for a row of `status` that has changed: its time, its words and its weight."""

import time

from msgspec import structs

from node_agent.events.lines import Line, StoredEvent, StoredNeed
from node_agent.protocol import attention
from node_agent.protocol.events import Kind, timestamp
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.marks import kind_of, occasion_of
from node_agent.protocol.queue import format_duration
from node_agent.protocol.workers import WorkerStatus

_FINISHED = ("done", "verified")
# A change that is found later than this is dated by when it happened.
_PROMPT_SECONDS = 5


def is_open(row: JobStatus) -> bool:
    awaits_cleanup = isinstance(row, WorkerStatus) and not row.cleaned_up
    return awaits_cleanup or row.state in ("queued", "running", "unknown")


def missed_start(row: JobStatus, previous: Line | None) -> StoredEvent | None:
    """Return the `started` of a job that had moved on before anyone recorded that."""
    if previous or not row.started_at or kind_of(row) == "started":
        return None
    return _event(row, "started", _dated(row.started_at))


def event_for(row: JobStatus, previous: Line | None) -> StoredEvent:
    """Return the event that takes an assessed row from its previous mark to its present one."""
    kind = kind_of(row)
    before = previous.mark.split(" ") if previous else [""]
    kind_before, occasion_before = before[0], before[-1]
    if kind == "started" and previous and isinstance(row, WorkerStatus):
        kind = "working"
    event = _event(row, kind, _dated(_moment(row, kind, kind_before)))
    event.message = _message(row, kind)
    if kind == kind_before and "leftovers" in before and not row.leftovers:
        event.message = "nothing is left running"
    event.exit_code = row.exit_code
    event.question_id = row.question_id if isinstance(row, WorkerStatus) else None
    if row.needs_you:
        event.needs_you = StoredNeed(row.needs_you.reason, event.message)
    was_told = kind_before in _FINISHED and occasion_before == occasion_of(row)
    is_cancelled_by_another = row.slurm is not None and row.slurm.ended_by == "cancellation"
    # A sweep counts as stopped even if only one of its points was.
    is_news_of_a_stop = kind == "stopped" and (row.sweep is not None or is_cancelled_by_another)
    is_finish = is_news_of_a_stop or (kind in _FINISHED and not was_told)
    event.notable = is_finish or (row.needs_you is not None and kind != "dismissed")
    return event


def _event(row: JobStatus, kind: Kind, at: str) -> StoredEvent:
    sweep = row.queue.sweep if row.queue else None
    return StoredEvent(time=at, kind=kind, session=row.session, job_id=row.job_id, sweep=sweep)


def _moment(row: JobStatus, kind: Kind, kind_before: str) -> str | None:
    """Return when the change happened, if the row tells."""
    if not kind_before:
        since = row.activity_since if isinstance(row, WorkerStatus) else None
        if kind == "started" or row.state == "orphaned":
            return row.started_at
        return row.finished_at or (timestamp(since) if since else None)
    is_the_end = kind_before == "started" and kind not in ("dismissed", "cleaned_up")
    return row.finished_at if is_the_end else None


def _dated(moment: str | None) -> str:
    now = time.time()
    is_late = moment is not None and moment[:19] < timestamp(now - _PROMPT_SECONDS)[:19]
    return f"{moment[:19]}.000Z" if moment and is_late else timestamp(now)


def _message(row: JobStatus, kind: Kind) -> str:
    worker = row if isinstance(row, WorkerStatus) else None
    if kind == "cleaned_up":
        return f"merged into {worker.merged_into}" if worker and worker.merged_into else ""
    if row.sweep and kind != "needs_you":
        return str(row.sweep)
    # The text of a command may hold a key that we know nothing of.
    stage = row.failed_stage and structs.replace(row.failed_stage, command=None)
    if problem := attention.problem_of(structs.replace(row, failed_stage=stage)):
        return problem.message + "; a later attempt takes its place" * row.superseded
    if kind in _FINISHED and worker and worker.commits_ahead:
        return f"{worker.commits_ahead:,} commit{'s' * (worker.commits_ahead != 1)}"
    if kind == "done" and row.elapsed_seconds:
        return f"after {format_duration(row.elapsed_seconds)}"
    return (row.note or "") if kind == "stopped" else ""
