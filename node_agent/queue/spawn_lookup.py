"""What `collect`, `cleanup` and the PM's ledger are told of a worker that the queue holds."""

from node_agent.protocol.delivery import NEVER_STARTED, NOT_A_WORKER, NOT_STARTED
from node_agent.protocol.dispatch import WorkerBrief
from node_agent.queue import batches, progress, spawns, store
from node_agent.queue.batches import Batch
from node_agent.queue.describing import Describer
from node_agent.queue.entries import Entry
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
    if found.state == batches.STOPPED or found.point in found.batch.errors:
        why = found.batch.errors.get(found.point, "it was taken out of the queue")
        raise NEVER_STARTED(
            f"{name} has no work: {why}",
            f"Queue it again with `orca-ctl retry {name}`, or: orca-ctl cleanup {name}",
        )
