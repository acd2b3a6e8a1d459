"""The logs of a cluster's work, which is pending at first and may be requeued later."""

import os

from node_agent.handlers import queue_hints
from node_agent.jobs import registry, writers
from node_agent.jobs.registry import Job
from node_agent.jobs.writers import LogWriter, WriterState
from node_agent.protocol.logs import LogTail
from node_agent.queue import batches, entries, process, progress
from node_agent.queue.describing import Describer
from node_agent.queue.entries import Entry
from node_agent.queue.slurm_jobs import REQUEUED
from node_agent.system.context import Context

_POLL_SECONDS = 0.25


def empty_tail(session: str) -> LogTail | None:
    """Return the reply for a name that means work which has no log yet, or else None."""
    entry = _entry_named(session)
    if entry and entry.is_open and not _has_log(_latest_attempt(entry)):
        return LogTail(session, "running" if entry.job() else "queued", "", [], "log", False)
    return None


def await_log(session: str, context: Context) -> None:
    """If the name means work that has not started, wait until it has. Raise if it never does."""
    has_noted = False
    while (entry := _entry_named(session)) and entry.is_open:
        if _has_log(_latest_attempt(entry) if _is_requeued(entry) else entry.job()):
            return
        if not has_noted and entry.state == batches.QUEUED:
            info, has_noted = Describer("").row(entry).queue, True
            context.peer.note(f"{session} has not started yet: {info and info.reason}")
        context.peer.receive(_POLL_SECONDS)
        process.keep_up_with_slurm()
    if entry and not _latest_attempt(entry) and (error := queue_hints.explain_missing_job(session)):
        raise error


def across_requeues(writer: LogWriter, context: Context) -> LogWriter:
    """Return a writer that has ended only once no later run will add to its log."""

    def look() -> WriterState:
        process.keep_up_with_slurm()
        if (now := writer.look()).may_write:
            return now
        # The entry is read first, so a run that starts between the two reads is not missed.
        entry = _entry_named(registry.session_of(writer.job_id))
        job = entry and _latest_attempt(entry)
        if not (entry and job and job.record.log_path == writer.log_path):
            return now
        if _is_requeued(entry):
            return WriterState("queued", None, may_write=True)
        return writers.writer_named(job.session, context.settings, job.id).look()

    return writer._replace(look=look)


def _entry_named(session: str) -> Entry | None:
    found = progress.find(session)
    return found if isinstance(found, Entry) and found.batch.is_on_cluster else None


def _latest_attempt(entry: Entry) -> Job | None:
    return next(entries.attempts_of(entry), None)


def _has_log(job: Job | None) -> bool:
    return job is not None and os.path.exists(job.record.log_path)


def _is_requeued(entry: Entry) -> bool:
    states = (job.state_of(entry.point) for job in entry.batch.slurm_jobs)
    return entry.state == batches.QUEUED and REQUEUED in states
