"""Which of a cluster's queued workers may go to Slurm now.

Slurm knows nothing of leases. So a worker is submitted only once it would be admitted, and counts
against the limits while it is pending. Otherwise it would wait for a lease inside its allocation.
"""

from typing import NamedTuple

from node_agent.jobs.runners.slurm import resources
from node_agent.protocol.config import SlurmSettings
from node_agent.protocol.dispatch import LeaseHolder
from node_agent.protocol.errors import BAD_CONFIG, Exit, OrcaError
from node_agent.protocol.quota import QUOTA_CODES
from node_agent.queue import batches, spawn_starts, spawns, store
from node_agent.queue.batches import Batch
from node_agent.queue.entries import Entry
from node_agent.queue.slurm import gates
from node_agent.queue.slurm_jobs import OPEN, WAITING


class Share(NamedTuple):
    points: list[int]
    # Why the batch's next point has to wait.
    obstacle: str | None = None


def share_of(batch: Batch) -> Share:
    """Return the unsent points for which there is room, after the batches that are ahead."""
    if not batch.unsent_points():
        return Share([])
    queued = [one for one in store.open_batches() if one.kind == "worker" and one.is_on_cluster]
    pending = [_holder(Entry(one, point)) for one in queued for point in _in_slurm(one)]
    for ahead in queued:
        if ahead.rank() < batch.rank():
            _take_room(ahead, pending)
    return _take_room(batch, pending)


def sbatch_arguments(batch: Batch, defaults: SlurmSettings) -> list[str]:
    seconds = spawns.read(batch.id).spawn.options.time_limit_seconds()
    wanted = resources.for_worker(spawn_starts.demand_of(Entry(batch, 0)).memory_bytes, defaults)
    # An agent is restarted by --retries, which tells it why.
    return [*wanted, *resources.time_arguments(seconds), "--no-requeue"]


def _take_room(batch: Batch, pending: list[LeaseHolder]) -> Share:
    points: list[int] = []
    unsent = batch.unsent_points()
    if not unsent or gates.gate_of(store.require(batch.id)) != OPEN:
        return Share([])
    for point in unsent:
        try:
            spawn_starts.require_room(Entry(batch, point), pending)
        except OrcaError as error:
            is_full = error.exit_code in (Exit.FULL, Exit.PM_FULL)
            if is_full or any(code.matches(error) for code in (BAD_CONFIG, *QUOTA_CODES)):
                return Share(points, error.message)
            # Waiting would not help, and the start records why it fails.
        points.append(point)
        pending.append(_holder(Entry(batch, point)))
    return Share(points)


def _in_slurm(batch: Batch) -> list[int]:
    waiting = (point for job in batch.slurm_jobs for point in job.points(WAITING))
    return [point for point in waiting if batch.states[point] == batches.QUEUED]


def _holder(entry: Entry) -> LeaseHolder:
    try:
        provider = spawn_starts.demand_of(entry).provider
    except OrcaError:
        provider = None  # It then counts against every provider.
    return LeaseHolder(provider=provider, session=entry.session, state="held")
