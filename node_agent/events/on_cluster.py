"""Recording what happens in a cluster's queue, which has no process of its own to do so."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from node_agent.events import notify_process, recording
from node_agent.jobs import records, registry
from node_agent.protocol.errors import OrcaError
from node_agent.queue import store


def record_batches(batch_ids: Iterable[str]) -> None:
    for batch in store.readable(sorted(batch_ids, key=registry.stamp_of)):
        recording.record_batch(batch)


@contextmanager
def changes_recorded() -> Iterator[None]:
    """Record the batches that change during the block, and the jobs whose ends it finds."""
    before = {batch_id: _changed_at(batch_id) for batch_id in store.open_ids_of_cluster()}
    running = [job for job in registry.unfinished() if job.is_on_cluster]
    try:
        yield
    finally:
        with suppress(OrcaError, OSError):
            new_ids = [one for one in store.open_ids_of_cluster() if one not in before]
            for batch in store.readable(new_ids[:1]):
                notify_process.note_settings(batch.settings)  # For the compute nodes.
            for job in reversed(running):
                if job.has(records.EXIT):
                    recording.record_job(job)
            changed = [one for one, then in before.items() if _changed_at(one) != then]
            record_batches([*changed, *new_ids])


def _changed_at(batch_id: str) -> int:
    with suppress(OSError):
        return os.stat(f"{store.directory_of(batch_id)}/batch.json").st_mtime_ns
    return 0
