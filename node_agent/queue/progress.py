"""Bringing a batch up to date with its jobs.

The queue's process stores the result. Readers do the same in memory, so that they never take a
failure that is about to be retried for the end.
"""

import time

from node_agent.jobs import queue_link, registry
from node_agent.queue import entries, kinds, store
from node_agent.queue.batches import FAILED, STOPPED, SUCCEEDED, Batch, Ending
from node_agent.queue.entries import Entry
from node_agent.queue.kinds.job import ending_of


def endings(batch: Batch) -> dict[int, Ending]:
    """Return how those of the batch's running points ended that have."""
    found = {point: ending(Entry(batch, point)) for point in batch.running}
    return {point: ended for point, ended in found.items() if ended}


def ending(entry: Entry) -> Ending | None:
    if job := entry.job():
        return kinds.named(entry.batch.kind).ending(job)
    if note := queue_link.read_end_note(entry.operation_id):
        return ending_of(note.state, note.has_hidden_failure, None)
    if entry.batch.running[entry.point].job_id:
        return Ending("failed", time.time(), "its records were removed before its end was known")
    return None


def catch_up(batch: Batch) -> Batch:
    """Apply the endings to `batch`, in memory only, and return it."""
    for point, ended in endings(batch).items():
        batch.end(point, ended)
    return batch


def count_recoveries(batch: Batch, points: list[int]) -> None:
    """Mark as succeeded, in memory, those failed workers that the user has since put right."""
    if not kinds.named(batch.kind).ends_silently:
        return
    for point in points:
        if batch.states[point] not in (FAILED, STOPPED):
            continue
        for job in registry.named(batch.name_of(point))[:1]:
            is_later = registry.stamp_of(job.id) > registry.stamp_of(batch.id)
            ended = kinds.named(job.record.kind).ending(job) if is_later else None
            if ended and ended.outcome == "succeeded":
                batch.states = f"{batch.states[:point]}{SUCCEEDED}{batch.states[point + 1 :]}"


def find(name: str) -> Entry | Batch | None:
    """Like `entries.find`, but up to date."""
    if found := entries.find(name):
        catch_up(entries.batch_of(found))
    return found


def require_known(name: str, found: Entry | Batch | None) -> None:
    """Raise if the latest work of this name may be in a batch that cannot be read.

    Otherwise `found`, or an earlier job of that name, would be taken for it.
    """
    if batch_ids := entries.possible_batch_ids(name):
        readable = [one.id for one in (found, *registry.named(name)[:1]) if one]
        latest = max(map(registry.stamp_of, readable), default="")
        for batch_id in batch_ids:
            if registry.stamp_of(batch_id) >= latest:
                store.read(batch_id)
