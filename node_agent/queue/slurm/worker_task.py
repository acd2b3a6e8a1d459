"""What a Slurm job does for a worker beyond what it does for a command."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from node_agent.jobs import allocation, job_processes
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.queue import entries, store
from node_agent.queue.slurm import endings
from node_agent.system.process import processes
from node_agent.workers import status
from node_agent.workers.listing import Worker

_LOOK_SECONDS = 2
_CHECK_POLL_SECONDS = 1


def follow(job: Job, on_change: Callable[[], object]) -> threading.Thread:
    """Return a thread that lives as long as the worker's supervisor.

    An agent that is done stays at its prompt. So the thread records that ending, and calls
    `on_change` whenever what waits for the worker, or for its lease, may now start.
    """

    def run() -> None:
        supervisor, seen = job_processes.supervisor_pin(job), None
        while supervisor and processes.is_alive(supervisor):
            with suppress(OrcaError, OSError):
                if (now := _look(job)) != seen:
                    on_change()
                    seen = now
            time.sleep(_LOOK_SECONDS)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def await_checks(job: Job, must_leave: Callable[[], bool]) -> None:
    """Keep the allocation while an ended worker is checked, as the login node must not do that."""
    while not must_leave() and (worker := status.of(job)).checking:
        allocation.show_it_is_held(job)
        status.keep_checking(job, worker)
        time.sleep(_CHECK_POLL_SECONDS)


def _look(job: Job) -> tuple[bool, ...]:
    worker, entry = Worker(job), entries.of_job(job)
    if entry and entry.point in entry.batch.running and worker.agent.activity != "working":
        endings.record_ended_jobs(entry.batch, [entry.point])
    batch = entry and store.read(entry.batch.id)
    is_open = bool(entry and batch and entry.point in batch.running)
    return is_open, worker.holds_slot, worker.agent.activity == "rate_limited"
