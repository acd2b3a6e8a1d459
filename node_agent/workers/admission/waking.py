"""Waking a worker that was done. It counted against no limit, so it must be admitted again."""

from collections.abc import Iterator
from contextlib import contextmanager

from node_agent.jobs import registry
from node_agent.jobs.registry import Job
from node_agent.protocol.agents import Send
from node_agent.protocol.errors import OrcaError
from node_agent.system.context import Context
from node_agent.workers import listing
from node_agent.workers.admission import gates, memory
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
    # What the agent already holds is missing from the available memory as it is.
    held = memory.resident(worker) if record.memory_budget else 0
    demand = gates.Demand(
        backend=record.backend,
        provider=record.provider,
        memory_bytes=max(record.memory_budget - held, 0),
        root=record.worktree.root,
        common_dir=record.worktree.common_dir,
        limits=request.limits,
        max_workers=request.max_workers,
    )
    gates.require_room(demand, listing.live(), context.settings)
