"""Keeping Slurm from starting a batch before what it comes after has succeeded.

Slurm's `afterok` cannot do that: it knows of no retries, and it accepts a failure that it has
forgotten. So a batch waits with `afterany`, a job that fails holds its dependants before it exits,
and each task checks our own records before it runs.
"""

import re
import time

from node_agent.jobs.runners.slurm import site
from node_agent.protocol.errors import TOOL_FAILED
from node_agent.queue import batches, dependencies, entries, progress, store
from node_agent.queue.batches import Batch
from node_agent.queue.entries import Entry
from node_agent.queue.slurm_jobs import HELD, OPEN, SPENT, WAITING, SlurmJob

_AFTER_ANY = "afterany:"
# What scontrol says of those tasks of an array that need no gate any more.
_TOO_LATE = re.compile("already|no longer pending|Invalid job id", re.IGNORECASE)


def gate_of(batch: Batch) -> str:
    """Return the gate that the batch needs now. It drops met dependencies, in memory."""
    unmet = dependencies.drop_met(batch)
    if batch.is_paused or (unmet and unmet.is_held):
        return HELD
    if unmet is None:
        return OPEN
    ids: set[str | None] = set()
    for name in (*batch.after, *batch.after_any):
        if (found := progress.find(name)) and found.is_open:
            ids |= _slurm_ids_of(found)
    # What Slurm does not have yet, or does not run, will release the batch itself.
    return _AFTER_ANY + ":".join(sorted(map(str, ids))) if ids and None not in ids else HELD


def arguments(gate: str) -> list[str]:
    """Return the arguments that give a new Slurm job this gate."""
    return {OPEN: [], HELD: ["--hold"]}.get(gate, [f"--dependency={gate}"])


def is_due(batch: Batch) -> bool:
    """Return whether `adjust` has anything to do."""
    pending = batch.after + batch.after_any
    if not _with_waiting_points(batch):
        return False
    gate = gate_of(batch)
    has_changed = any(not _serves(job.gate, gate) for job in _with_waiting_points(batch))
    return has_changed or (gate == OPEN and bool(pending))


def adjust(batch: Batch) -> None:
    """Give the batch's Slurm jobs the gate that it needs now. Hold its Slurm lock."""
    gate = gate_of(batch)
    stale = [job for job in _with_waiting_points(batch) if not _serves(job.gate, gate)]
    with store.changing(batch.id) as current:
        current.after, current.after_any = batch.after, batch.after_any
    for job in stale:
        _change(job, gate)
        with store.changing(batch.id) as current:
            if changed := current.slurm_job_named(job.name):
                changed.gate, changed.changed_at = gate, time.time()
            if not current.unsent_points():
                current.slurm_refusal = None


def _slurm_ids_of(found: Entry | Batch) -> set[str | None]:
    """Return the ids that cover the open points. None stands for those that have no id."""
    batch, ids = entries.batch_of(found), set[str | None]()
    open_states = (batches.QUEUED, batches.RUNNING)
    points = {point for point in entries.points_of(found) if batch.states[point] in open_states}
    for job in batch.slurm_jobs:
        if own := {point for point in points if job.state_of(point) != SPENT}:
            ids.add(job.id_of(found.point) if isinstance(found, Entry) else job.id)
            points -= own
    return ids | {None} if points else ids


def _with_waiting_points(batch: Batch) -> list[SlurmJob]:
    return [
        job
        for job in batch.slurm_jobs
        if job.id and any(batch.states[point] == batches.QUEUED for point in job.points(WAITING))
    ]


def _serves(gate: str, needed: str) -> bool:
    """Return whether `gate` does the work of `needed`. Slurm itself drops the ids that end."""
    if gate.startswith(_AFTER_ANY) and needed.startswith(_AFTER_ANY):
        return set(gate.split(":")) >= set(needed.split(":"))
    return gate == needed


def _change(job: SlurmJob, gate: str) -> None:
    if gate == HELD:
        _scontrol("uhold", f"{job.id}")
        return
    if gate != OPEN or job.gate != HELD:
        _scontrol("update", f"JobId={job.id}", f"Dependency={gate}")
    if job.gate == HELD:
        _scontrol("release", f"{job.id}")


def _scontrol(*arguments: str) -> None:
    done = site.read().slurm.run("scontrol", arguments)
    if done.exit_code and not _TOO_LATE.search(done.stderr_text):
        raise TOOL_FAILED(f"scontrol {arguments[0]} failed: {done.stderr_text}")
