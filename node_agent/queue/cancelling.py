"""The queue's part in `stop`."""

import time

from node_agent.jobs import handshake
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import LOCK_BUSY
from node_agent.queue import batches, entries, process, progress, store
from node_agent.queue.batches import Batch
from node_agent.queue.entries import Entry


def cancel(found: Entry | Batch) -> tuple[int, list[Job]]:
    """Keep an entry, or a whole sweep, from starting or being retried.

    Return how many entries had not started, and the jobs of those that had.
    """
    if not found.is_open:
        return 0, []
    batch_id = entries.batch_of(found).id
    with store.changing(batch_id) as batch:
        process.announce_change(batch_id)
        progress.catch_up(batch)
        open_states = (batches.QUEUED, batches.RUNNING)
        points = [point for point in entries.points_of(found) if batch.states[point] in open_states]
        batch.cancel(points, time.time())
    if any(point not in batch.running for point in points):
        process.tell_slurm()
    jobs = [job for point in points if point in batch.running and (job := _job_of(batch, point))]
    return len(points) - len(jobs), jobs


def cancel_waiting(names: set[str]) -> list[Entry]:
    """Take the entries of these names out of the queue, with one write for each batch.

    Return those that had not started. One that has is kept from being retried.
    """
    cancelled = []
    for listed in store.open_batches():
        points = [point for point, name in enumerate(listed.names()) if name in names]
        if not points:
            continue
        with store.changing(listed.id) as batch:
            process.announce_change(batch.id)
            progress.catch_up(batch)
            points = [point for point in points if Entry(batch, point).is_open]
            cancelled += [Entry(batch, point) for point in points if point not in batch.running]
            batch.cancel(points, time.time())
    if cancelled:
        process.tell_slurm()
    return cancelled


def _job_of(batch: Batch, point: int) -> Job | None:
    """Wait until an attempt has a job, or has been taken back, and return the job."""
    deadline = time.monotonic() + handshake.START_SECONDS
    while (job := Entry(batch, point).job()) is None and point in batch.running:
        if time.monotonic() >= deadline:
            raise LOCK_BUSY(
                f"{batch.name_of(point)} is cancelled, but its start is still under way",
                "It is stopped as soon as it starts. Repeat the stop to see that happen.",
            )
        time.sleep(0.05)
        process.revive()
        batch = store.read(batch.id) or batch
    return job
