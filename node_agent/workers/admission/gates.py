"""All the limits that a worker must be within, for when no controller has probed the node first."""

from collections.abc import Sequence

from msgspec import Struct

from node_agent.protocol.config import Thresholds
from node_agent.protocol.dispatch import MAX_WORKERS, LeaseHolder, ProbeReport
from node_agent.protocol.frames import NodeSettings
from node_agent.system import config
from node_agent.workers.admission import capacity, leases, memory
from node_agent.workers.admission.lease_files import LeaseFiles
from node_agent.workers.listing import Worker


class Demand(Struct, kw_only=True):
    """What one more worker at work would take, and the limits in its PM's config."""

    backend: str
    provider: str
    memory_bytes: int
    # Its clone.
    root: str
    common_dir: str
    limits: Thresholds | None
    max_workers: int | None


def require_room(
    demand: Demand,
    workers: Sequence[Worker],
    settings: NodeSettings,
    pending: Sequence[LeaseHolder] = (),
) -> None:
    """Raise unless the demand fits beside the live `workers`, and those `pending` in Slurm.

    The cheap checks come first.
    """
    node, allowed = settings.name, leases.LeaseLimits(settings)
    files = LeaseFiles(demand.common_dir, settings.tmux)
    holders = [*leases.holders(workers, [files]), *pending]
    allowed.require_room(holders, demand.provider, demand.backend)
    allowed.quota.check(demand.provider)
    require_fewer(workers, demand.max_workers, node, len(pending))
    if config.uses_slurm(settings):  # This machine's readings say nothing of the cluster.
        return
    memory.require_room(demand.memory_bytes, workers, node)
    if demand.limits:
        report = ProbeReport(node=node)
        capacity.measure(report, demand.limits, demand.root, workers)
        if report.gaps:
            raise report.gaps[0].as_error()


def require_fewer(
    workers: Sequence[Worker], max_workers: int | None, node: str, pending: int = 0
) -> None:
    at_work = pending + sum(worker.holds_slot for worker in workers)
    if max_workers is not None and at_work >= max_workers:
        raise MAX_WORKERS(
            f"unfinished workers on {node}: {at_work}; max_workers is {max_workers}",
            f"Wait for one (--queue SECONDS), or: orca-ctl config set -n {node} "
            f"max_workers {at_work + 1}",
        )
