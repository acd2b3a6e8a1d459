"""The memory gate: a worker needs its budget, on top of a reserve for everyone else."""

import os
import time
from collections.abc import Sequence

from node_agent.jobs import job_processes
from node_agent.protocol.dispatch import MEMORY_BUDGET_VARIABLE, NO_MEMORY, Spawn
from node_agent.protocol.errors import USAGE
from node_agent.system.process import processes, resources
from node_agent.system.process.ownership import Snapshot
from node_agent.system.store import cluster
from node_agent.workers.listing import Worker

_GIB = 1 << 30
_GROWING_SECONDS = 120


def budget(request: Spawn, configured: int) -> int:
    """Return the worker's memory budget in bytes.

    It comes from `--remote-env`, the node's environment, the PM's, or else the node's config.
    """
    given = request.options.remote_env.get(MEMORY_BUDGET_VARIABLE)
    return _as_bytes(given) if given else usual_budget(request.memory_budget, configured)


def usual_budget(from_pm: str | None, configured: int) -> int:
    """Return the budget of a worker whose `--remote-env` sets none."""
    given = os.environ.get(MEMORY_BUDGET_VARIABLE) or from_pm
    return _as_bytes(given) if given else configured


def _as_bytes(given: str) -> int:
    if not given.strip().isdecimal() or len(given) > 20:
        raise USAGE(
            f"{MEMORY_BUDGET_VARIABLE} is {given[:40]!r}", "Give a number of bytes, or 0 for none."
        )
    return int(given)


def require_room(needed: int, workers: Sequence[Worker], node: str) -> None:
    if needed == 0 or cluster.is_in_job():  # Slurm has set it aside.
        return
    total, available = resources.memory()
    reserve = max(2 * _GIB, total // 10)
    growing = [worker for worker in workers if _is_growing(worker)]
    promised = sum(map(_budget_of, growing))
    if available - promised - reserve < needed:  # Only now is it worth measuring them.
        snapshot = Snapshot()
        promised = sum(max(0, _budget_of(w) - resident(w, snapshot)) for w in growing)
    if available - promised - reserve < needed:
        newcomers = f", {promised / _GIB:.1f} promised to new workers" if promised else ""
        raise NO_MEMORY(
            f"{node} has {available / _GIB:.1f} GiB available{newcomers}; a worker needs "
            f"{needed / _GIB:.1f} on top of a reserve of {reserve / _GIB:.1f}",
            f"Wait (--queue SECONDS), or lower the budget: {MEMORY_BUDGET_VARIABLE} if it is set, "
            f"else orca-ctl config set -n {node} concurrency.worker_memory_bytes BYTES",
        )


def _is_growing(worker: Worker) -> bool:
    if worker.record is None or not worker.holds_slot:
        return False
    last_given_work = max(worker.record.admitted_at, worker.agent.follow_up_at or 0)
    return worker.verdict.starting or time.time() - last_given_work < _GROWING_SECONDS


def _budget_of(worker: Worker) -> int:
    return worker.record.memory_budget if worker.record else 0


def resident(worker: Worker, snapshot: Snapshot | None = None) -> int:
    """Return the bytes of memory that the worker's processes hold."""
    import psutil

    size = 0
    for process in job_processes.of(worker.job).look(snapshot or Snapshot()).owned:
        with processes.unless_unreadable():
            size += psutil.Process(process.pid).memory_info().rss
    return size
