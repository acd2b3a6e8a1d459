"""The queue's part in `gc`."""

from collections.abc import Iterator

from node_agent.jobs import dismissals
from node_agent.jobs.registry import Job
from node_agent.queue import entries, kinds, store
from node_agent.queue.batches import Batch
from node_agent.system.store.removing import OnSkip, skipping_failure


def not_needed(jobs: list[Job]) -> list[Job]:
    """Leave out the jobs of batches that have not ended, and those that an entry comes after."""
    waiting = store.open_batches()
    open_ids, awaited = {batch.id for batch in waiting}, _awaited_by(waiting)
    return [
        job
        for job in jobs
        if job.session not in awaited
        and not ((origin := entries.origin_of(job)) and origin[0] in open_ids)
    ]


def prune(ended_before: float, dry_run: bool, on_skip: OnSkip) -> Iterator[str]:
    """Remove the batches that ended before then and that nothing waits for. Yield their paths."""
    awaited = _awaited_by(store.open_batches())
    for session in sorted(store.sessions()):
        for batch_id in store.ids_named(session):
            path = store.directory_of(batch_id)
            with skipping_failure(path, on_skip):
                if _remove_if_old(batch_id, ended_before, awaited, dry_run):
                    yield path


def _remove_if_old(batch_id: str, ended_before: float, awaited: set[str], dry_run: bool) -> bool:
    with store.lock(on_cluster=store.is_on_cluster(batch_id)):
        batch = store.read(batch_id)
        if batch is None or batch.is_open or (batch.finished_at or 0) >= ended_before:
            return False
        if awaited and not awaited.isdisjoint([batch.session, *batch.names()]):
            return False
        if not dry_run:
            kinds.named(batch.kind).release(batch)
            dismissals.forget(batch_id)
            store.remove(batch_id)
    return True


def _awaited_by(waiting: list[Batch]) -> set[str]:
    return {name for batch in waiting for name in (*batch.after, *batch.after_any)}
