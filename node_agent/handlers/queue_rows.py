"""The queue's rows in `status`: one for each sweep, and one for each entry that has no job."""

import time
from collections.abc import Iterator

from node_agent.jobs import registry
from node_agent.jobs.registry import Job
from node_agent.protocol import attention
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.sessions import Patterns
from node_agent.queue import batches, entries, kinds, progress, store
from node_agent.queue.batches import Batch
from node_agent.queue.describing import Describer
from node_agent.queue.entries import Entry


def of_name(name: str, listed: list[JobStatus], describer: Describer) -> list[JobStatus]:
    """Return the queue's own row for a name, if it has one, or else add to that of its job."""
    found = progress.find(name)
    if found is None:
        return list(_unreadable(store.ids_named(name), describer))
    job = found.job() if isinstance(found, Entry) else None
    for status in listed:
        if job and isinstance(found, Entry) and status.job_id == job.id:
            status.queue = describer.info(found)
            return []
    return [describer.row(found)]


def of_several(
    patterns: Patterns, listed: list[JobStatus], jobs: dict[str, Job], describer: Describer
) -> list[JobStatus]:
    """Do as `of_name` does for all that `patterns` cover. A name's latest job comes first."""
    latest = {status.session: status for status in reversed(listed)}
    related = [name for name in store.sessions() if _may_have_covered_entry(name, patterns)]
    rows = [row for name in related for row in _unreadable(store.ids_named(name), describer)]
    for found in covered_by(patterns):
        status = latest.get(found.session)
        is_older = status and registry.stamp_of(found.id) < registry.stamp_of(status.job_id)
        if status and isinstance(found, Entry) and _is_attempt_of(found, jobs[status.job_id]):
            status.queue = describer.info(found)
        elif found.is_open or not is_older:
            rows.append(describer.row(found))
    return rows


def covered_by(patterns: Patterns) -> list[Entry | Batch]:
    """List the latest entry or sweep of each name that `patterns` cover."""
    batch_ids = [batch_id for name in store.sessions() for batch_id in store.ids_named(name)]
    by_name: dict[str, Entry | Batch] = {}
    for batch in store.readable(sorted(batch_ids, key=registry.stamp_of)):
        members: list[Entry | Batch] = [Entry(batch, point) for point in range(len(batch.states))]
        members += [batch] * batch.is_sweep
        if found := {one.session: one for one in members if patterns.cover(one.session, one.id)}:
            progress.catch_up(batch)
            by_name |= {n: one for n, one in found.items() if not _is_open(by_name.get(n))}
    return list(by_name.values())


def _may_have_covered_entry(session: str, patterns: Patterns) -> bool:
    """Tell by its name alone, as one must for a damaged batch."""
    words = patterns.names | patterns.globs
    return patterns.cover(session) or any(word.startswith(f"{session}-") for word in words)


def _is_attempt_of(entry: Entry, job: Job) -> bool:
    return entry.state != batches.QUEUED and entries.origin_of(job) == (entry.batch.id, entry.point)


def _is_open(found: Entry | Batch | None) -> bool:
    return found is not None and found.is_open


def of_everything(describer: Describer) -> Iterator[JobStatus]:
    """Yield the rows of the open batches, and of those that ended lately."""
    for batch_id in {*store.open_ids(), *store.ended_ids()}:
        try:
            batch = store.read(batch_id)
            if batch and (found := _shown_as(progress.catch_up(batch))):
                yield describer.row(found)
        except OrcaError as error:
            yield describer.unreadable(batch_id, error)


def is_in_a_summary(job: Job, status: JobStatus) -> bool:
    """Return whether a sweep's row stands for this job. One that may hold a GPU keeps its own."""
    origin = entries.origin_of(job)
    if origin is None or registry.session_of(origin[0]) == job.session:
        return False
    is_damaged = status.state == "unknown" and not (status.slurm and status.slurm.is_unreachable)
    return kinds.named(job.record.kind).is_summarised and not (status.leftovers or is_damaged)


def _unreadable(batch_ids: list[str], describer: Describer) -> Iterator[JobStatus]:
    for batch_id in batch_ids:
        try:
            store.read(batch_id)
        except OrcaError as error:
            yield describer.unreadable(batch_id, error)


def _shown_as(batch: Batch) -> Entry | Batch | None:
    found = batch if batch.is_sweep else Entry(batch, 0)
    if not batch.is_open and _is_history(found):
        store.drop_from_status(batch.id)
        return None
    if isinstance(found, Entry):
        return None if found.job() else found
    has_points_without_rows = batches.QUEUED in batch.states or batch.errors
    return batch if kinds.named(batch.kind).is_summarised or has_points_without_rows else None


def _is_history(found: Entry | Batch) -> bool:
    if (entries.batch_of(found).finished_at or 0) < time.time() - attention.FAILURE_SECONDS:
        return True
    latest = entries.find(found.session)
    return latest is None or latest.id != found.id
