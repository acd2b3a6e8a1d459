"""Queued launches, stopping entries, and `retry`."""

from functools import reduce

from node_agent.handlers import queue_following
from node_agent.jobs import stop as stopping
from node_agent.jobs.registry import Job
from node_agent.protocol.jobs import Launch, Launched
from node_agent.protocol.retry import Retried, Retry
from node_agent.queue import launching, retrying
from node_agent.queue.entries import Entry
from node_agent.system.context import Context
from node_agent.system.process.sweep import Swept


def enqueue(launch: Launch, context: Context) -> Launched:
    batch, repeated = launching.enqueue(launch, context)
    found = batch if batch.is_sweep else Entry(batch, 0)
    return Launched(queue_following.status_of(found, context), repeated)


def retry(request: Retry, context: Context) -> Retried:
    found, count, repeated = retrying.retry(request, context)
    return Retried(queue_following.status_of(found, context), count, repeated)


def stop_together(jobs: list[Job], grace: float, signal_number: int) -> Swept:
    """Stop a sweep's jobs at once, so that they share one grace period."""
    from concurrent.futures import ThreadPoolExecutor  # It loads `logging`, which is slow.

    with ThreadPoolExecutor(max(len(jobs), 1)) as pool:
        results = pool.map(lambda job: stopping.stop(job, grace, signal_number), jobs)
        return reduce(Swept.followed_by, results, Swept())
