"""Submitting a batch's waiting points to Slurm, in as few arrays as the site's limits allow."""

import re
import time
from contextlib import AbstractContextManager

from node_agent.jobs.runners.slurm import resources, sbatch, site
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import LAUNCH_UNCERTAIN
from node_agent.protocol.slurm import SLURM_REFUSED
from node_agent.queue import batches, launches, store
from node_agent.queue.batches import Batch
from node_agent.queue.slurm import gates, watchers
from node_agent.queue.slurm_jobs import PENDING, SPENT, STARTED, WAITING, SlurmJob
from node_agent.system import config
from node_agent.system.store import build, cluster, durable

_LOCK_SECONDS = 240
# As in AssocMaxSubmitJobLimit, AssocGrpSubmitJobsLimit and QOSMaxSubmitJobPerUserLimit.
_TOO_MANY_JOBS = re.compile(r"SubmitJob\w*Limit")


def slurm_lock(batch_id: str) -> AbstractContextManager[None]:
    """Lock a batch's dealings with Slurm, which can be slow. Take it before the queue's lock."""
    return cluster.locked(f"{store.directory_of(batch_id)}/slurm.lock", _LOCK_SECONDS)


def output_directory(batch_id: str) -> str:
    return f"{store.directory_of(batch_id)}/slurm"


def is_due(batch: Batch) -> bool:
    """Return whether `hand_over` has anything to do."""
    if any(job.id is None for job in batch.slurm_jobs):
        return True
    unsent, held = len(_points_to_send(batch)), _tasks_in_slurm(batch)
    limit = batch.most_slurm_tasks
    # Topping up only when half have ended keeps the arrays large, and the calls few.
    return unsent > 0 and (limit is None or unsent + held <= limit or held <= limit // 2)


def hand_over(batch: Batch) -> None:
    """Submit the points that no Slurm job has, as far as there is room. Hold the Slurm lock."""
    for job in batch.slurm_jobs:
        if job.id is None:
            _submit(batch, job, was_tried=True)
    known = site.read()
    # Half of the controller's room is left to others. Our own limit may have risen meanwhile.
    limit = max(known.max_job_count // 2, 1)
    limit = min(limit, 2 * batch.most_slurm_tasks) if batch.most_slurm_tasks else limit
    while job_and_batch := _reserve(batch.id, limit, known.max_array_size):
        job, batch = job_and_batch
        try:
            _submit(batch, job, was_tried=False)
        except OrcaError as refusal:
            is_full = SLURM_REFUSED.matches(refusal) and _TOO_MANY_JOBS.search(refusal.message)
            limit = _tasks_in_slurm(batch) - (job.tasks.count(PENDING) + 1) // 2
            if not (is_full and limit):
                raise


def needs_withdrawing(batch: Batch) -> bool:
    return any(_unwanted(batch, job) or _is_spent(job) for job in batch.slurm_jobs if job.id)


def withdraw(batch: Batch) -> None:
    """Cancel the tasks whose points were stopped, and forget spent jobs. Hold the Slurm lock."""
    for job in batch.slurm_jobs:
        unwanted = _unwanted(batch, job) if job.id else []
        if unwanted and len(unwanted) < len(job.points(WAITING)):
            tasks = [point - job.first_point for point in unwanted]
            sbatch.cancel(site.read().slurm, job.name, f"{job.id}", tasks)
        elif unwanted or (job.id and job.may_have_twin and _is_spent(job)):
            sbatch.cancel_all(site.read().slurm, job.name, only_pending=True)
        with store.changing(batch.id) as current:
            if stored := current.slurm_job_named(job.name):
                stored.mark((p for p in unwanted if stored.state_of(p) in WAITING), SPENT)
                if stored.id and _is_spent(stored) and (unwanted or _is_spent(job)):
                    current.slurm_jobs.remove(stored)


def _reserve(batch_id: str, limit: int, array_size: int) -> tuple[SlurmJob, Batch] | None:
    """Write down the next Slurm job, if one is needed and fits within `limit` tasks in all."""
    gate = gates.gate_of(store.require(batch_id))
    ready = set(_points_to_send(store.require(batch_id)))
    with store.changing(batch_id) as batch:
        batch.most_slurm_tasks = limit
        room = max(limit - _tasks_in_slurm(batch), 0)
        unsent = [point for point in batch.unsent_points() if point in ready][:room]
        if not unsent:
            return None
        points = [point for point in unsent if point < unsent[0] + max(array_size, 1)]
        # Where they fit, the tasks have the numbers that are in the points' names.
        first_point = -1 if points[-1] + 1 < array_size and batch.is_sweep else points[0]
        job = SlurmJob(
            name=sbatch.new_name(batch.session),
            is_array=batch.is_sweep and array_size > 0,
            first_point=first_point,
            tasks=SPENT * (points[-1] - first_point + 1),
            gate=gate,
            changed_at=time.time(),
            build_directory=build.DIRECTORY,
        )
        job.mark(points, PENDING)
        batch.slurm_jobs.append(job)
    return job, batch


def _submit(batch: Batch, job: SlurmJob, *, was_tried: bool) -> None:
    try:
        order = _order(batch, job)
        accepted = sbatch.submit(site.read().slurm, order, was_tried=was_tried)
    except OrcaError as error:
        if not LAUNCH_UNCERTAIN.matches(error):
            with store.changing(batch.id) as current:
                current.slurm_jobs = [one for one in current.slurm_jobs if one.name != job.name]
        raise
    with store.changing(batch.id) as current:
        if stored := current.slurm_job_named(job.name):
            stored.id, stored.may_have_twin = accepted
            stored.changed_at = time.time()
        current.slurm_refusal = None
    watchers.submit(batch, order, accepted.slurm_id)


def _order(batch: Batch, job: SlurmJob) -> sbatch.Order:
    durable.make_directories(output_directory(batch.id))
    return sbatch.Order(
        name=job.name,
        directory=output_directory(batch.id),
        argv=[*build.entry_argv("slurm-task"), batch.id, job.name],
        arguments=_resources(batch) + gates.arguments(job.gate),
        tasks=[point - job.first_point for point in job.points(WAITING)] if job.is_array else None,
    )


def _points_to_send(batch: Batch) -> list[int]:
    if batch.kind != "worker":
        return batch.unsent_points()
    from node_agent.queue.slurm import worker_room

    return worker_room.share_of(batch).points


def _resources(batch: Batch) -> list[str]:
    defaults = config.node_config(batch.settings).slurm
    if batch.kind == "worker":
        from node_agent.queue.slurm import worker_room

        return worker_room.sbatch_arguments(batch, defaults)
    options = launches.options_of(store.read_template(batch.id))
    return resources.arguments(options, batch.priority, defaults)


def _tasks_in_slurm(batch: Batch) -> int:
    return sum(len(job.tasks) - job.tasks.count(SPENT) for job in batch.slurm_jobs)


def _unwanted(batch: Batch, job: SlurmJob) -> list[int]:
    return [point for point in job.points(WAITING) if batch.states[point] != batches.QUEUED]


def _is_spent(job: SlurmJob) -> bool:
    return not job.points(WAITING + STARTED)
