"""What `collect`, `cleanup` and the PM's ledger are told of a worker that the queue holds."""

import os

from node_agent.jobs import dismissals
from node_agent.protocol import attention
from node_agent.protocol.delivery import NEVER_STARTED, NOT_A_WORKER, NOT_STARTED
from node_agent.protocol.dispatch import WorkerBrief
from node_agent.queue import batches, progress, spawns, store
from node_agent.queue.batches import Batch
from node_agent.queue.describing import Describer
from node_agent.queue.entries import Entry
from node_agent.system.store import durable
from node_agent.workers import listing


def briefs(sessions: set[str]) -> list[WorkerBrief]:
    """Describe those of these workers that have yet to start."""
    return [
        WorkerBrief(
            session=name,
            holds_slot=False,
            preparing=False,
            made=spawns.describe(Entry(batch, point), repeated=True),
        )
        for batch in store.open_batches()
        if batch.kind == "worker"
        for point, name in enumerate(batch.names())
        if name in sessions and Entry(batch, point).is_open
    ]


def awaits_cleanup(entry: Entry) -> bool:
    """Return whether this is a worker that has not started, and that the PM still has on record."""
    if entry.batch.kind != "worker" or entry.job() or listing.named(entry.session):
        return False
    return entry.is_open or (_never_started(entry) and not os.path.exists(_cleaned_mark(entry)))


def forget(name: str, node: str) -> None:
    """Mark a worker that never started as cleaned up, and dismiss its failure."""
    found = progress.find(name)
    if isinstance(found, Entry) and not found.is_open:
        row = Describer(node).row(found)
        attention.assess(row)
        dismissals.dismiss(row)
        durable.write_file(_cleaned_mark(found), b"")


def require_started(name: str, node: str) -> None:
    """Raise if the name is a sweep of workers, or a queued worker that has no worktree."""
    found = progress.find(name)
    if isinstance(found, Batch) and found.kind == "worker":
        raise NOT_A_WORKER(
            f"{name} is a sweep of {len(found.states):,} workers",
            f"Name one, such as {found.name_of(0)}, or all of them: '{name}-*'",
        )
    if not isinstance(found, Entry) or found.batch.kind != "worker":
        return
    if found.job() or listing.named(found.session):
        return
    if found.is_open:
        reason = Describer(node).info(found).reason or "starting"
        raise NOT_STARTED(
            f"{name} is still in the queue: {reason}",
            f"Wait for it with `orca-ctl wait {name}`, or take it out with `orca-ctl stop {name}`.",
            is_queued=True,
        )
    if _never_started(found):
        is_stopped = found.state == batches.STOPPED
        usual = "it was taken out of the queue" if is_stopped else "it could not start"
        why = found.batch.errors.get(found.point, usual)
        raise NEVER_STARTED(
            f"{name} has no work: {why}",
            f"Queue it again with `orca-ctl retry {name}`, or: orca-ctl cleanup {name}",
        )


def _never_started(entry: Entry) -> bool:
    """Judge an ended entry that has no job."""
    return entry.state in (batches.STOPPED, batches.FAILED)


def _cleaned_mark(entry: Entry) -> str:
    attempt = entry.batch.attempt_number(entry.point)
    return f"{store.directory_of(entry.batch.id)}/cleaned/{entry.point}.{attempt}"
