"""Recording how a cluster's points ended: in their jobs, or in Slurm before they had one."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from node_agent.jobs import allocation, records, registry
from node_agent.jobs.runners.slurm import judging, listing, sbatch
from node_agent.protocol.errors import OrcaError
from node_agent.queue import batches, progress, store
from node_agent.queue.batches import Batch, Ending
from node_agent.queue.entries import Entry
from node_agent.queue.slurm import handing_over
from node_agent.queue.slurm_jobs import REQUEUED, STARTED, WAITING, SlurmJob
from node_agent.system.store import cluster, durable

_SHOWN_OUTPUT_CHARS = 500


def record_ended_jobs(batch: Batch, points: Iterable[int]) -> None:
    """Store the endings of those of these running points whose jobs have ended."""
    ended = [(entry, progress.ending(entry)) for entry in (Entry(batch, p) for p in points)]
    if not any(ending for _, ending in ended):
        return
    with store.changing(batch.id) as current:
        for entry, ending in ended:
            is_same = current.operation_id(entry.point) == entry.operation_id
            if ending and is_same and entry.point in current.running:
                current.end(entry.point, ending)


def record_dropped_tasks(batch: Batch) -> None:
    """End the waiting points whose tasks Slurm has ended, and so will never start."""
    known = listing.read()
    if not any(_dropped(batch, known)):
        return
    with store.changing(batch.id) as current:
        for job, point, row in list(_dropped(current, known)):
            if current.kind == "worker":
                _undo_unclaimed_start(current.name_of(point), job)
            # Slurm did not requeue it after all, so the attempt that it ended was the last.
            was_ended = job.state_of(point) == REQUEUED and row.state != "CANCELLED"
            if was_ended:
                current.attempt_numbers[point] = current.attempt_number(point) - 1
            job.mark([point], STARTED)
            current.begin(point, time.time())
            failure = Ending("failed", time.time())
            current.end(point, failure if was_ended else _without_a_job(current, job, point, row))


def pending_tasks() -> Iterator[listing.Expected]:
    """Yield the tasks that Slurm has accepted and that have not claimed their points."""
    for batch in store.readable(store.open_ids_of_cluster()):
        directory = handing_over.output_directory(batch.id)
        for job in batch.slurm_jobs:
            for point in job.points(WAITING) if job.id else []:
                yield listing.Expected(job.name, directory, f"{job.id}", job.task_of(point))


def _dropped(batch: Batch, known: listing.Listing) -> Iterator[tuple[SlurmJob, int, listing.Row]]:
    for job in batch.slurm_jobs:
        for point in job.points(WAITING):
            rows = known.rows_of(job.name, job.task_of(point))
            own = [row for row in rows if row.slurm_id == job.id]
            if own and batch.states[point] == batches.QUEUED and all(r.has_ended for r in rows):
                yield job, point, own[0]


def _undo_unclaimed_start(session: str, slurm_job: SlurmJob) -> None:
    """Remove the lease and the directory that a task left if it was killed in its admission."""
    from node_agent.workers import spawn

    for job in registry.directories(registry.jobs_dir(cluster.required_state_dir())):
        if job.session != session or judging.has_now(job, records.JOB):
            continue
        made_in = job.try_read(records.ALLOCATION, records.AllocationRecord)
        if made_in and made_in.name == slurm_job.name:
            with suppress(OrcaError, OSError):  # The next admission would remove the lease too.
                spawn.undo(job)
                durable.remove_tree(job.directory)


def _without_a_job(batch: Batch, job: SlurmJob, point: int, row: listing.Row) -> Ending:
    path = sbatch.output_path(
        handing_over.output_directory(batch.id), row.slurm_id, job.task_of(point)
    )
    output, task = allocation.read_output(path), f"Slurm job {job.id_of(point)}"
    if row.state == "CANCELLED":
        return Ending("stopped", time.time(), f"{task} was cancelled from outside, as by scancel")
    if row.state == listing.FORGOTTEN and output is None:
        why = "most likely it was cancelled from outside"
        return Ending("stopped", time.time(), f"{task} left Slurm's queue without starting; {why}")
    said = " ".join((output or "").split())[-_SHOWN_OUTPUT_CHARS:]
    state = "" if row.state == listing.FORGOTTEN else f" as {row.state}"
    error = f"it could not start: {task} ended{state}" + f": {said}" * bool(said)
    return Ending("failed", time.time(), error)
