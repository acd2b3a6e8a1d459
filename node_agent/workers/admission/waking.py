"""Waking a worker that was done. It counted against no limit, so it must be admitted again."""

from collections.abc import Iterator
from contextlib import contextmanager

from node_agent.jobs import registry
from node_agent.jobs.registry import Job
from node_agent.protocol.agents import Send
from node_agent.protocol.dispatch import MAX_WORKERS, ProbeReport
from node_agent.protocol.errors import OrcaError
from node_agent.system.context import Context
from node_agent.workers import listing
from node_agent.workers.admission import capacity, leases, memory
from node_agent.workers.admission.lease_files import LeaseFiles
from node_agent.workers.listing import Worker
from node_agent.workers.record import WorkerRecord


@contextmanager
def admitted(job: Job, request: Send, context: Context) -> Iterator[None]:
    """Raise if the worker was done and a gate refuses it. Mark it as awake inside the block."""
    with registry.admission():
        worker = Worker(job)
        if worker.record and worker.is_done_and_idle:
            try:
                _pass_gates(worker, worker.record, request, context)
            except OrcaError as error:
                # The gates word their hints for spawn, and send has no such flag.
                error.hint = error.hint.replace(" (--queue SECONDS)", " and send again")
                raise
        yield


def _pass_gates(worker: Worker, record: WorkerRecord, request: Send, context: Context) -> None:
    node, workers = context.settings.name, listing.live()
    limits = leases.Limits(context.settings)
    files = LeaseFiles(record.worktree.common_dir, context.settings.tmux)
    limits.require_room(leases.holders(workers, [files]), record.provider, record.backend)
    limits.quota.check(record.provider)
    if record.memory_budget:
        # What the agent already holds is missing from the available memory as it is.
        still_needed = max(record.memory_budget - memory.resident(worker), 0)
        memory.require_room(still_needed, workers, node)
    if request.limits:
        report = ProbeReport(node=node)
        capacity.measure(report, request.limits, record.worktree.root, workers)
        if report.gaps:
            raise report.gaps[0].as_error()
    at_work = sum(other.holds_slot for other in workers)
    if request.max_workers is not None and at_work >= request.max_workers:
        raise MAX_WORKERS(
            f"unfinished workers on {node}: {at_work}; max_workers is {request.max_workers}",
            f"Wait for one and send again, or: orca-ctl config set -n {node} "
            f"max_workers {at_work + 1}",
        )
