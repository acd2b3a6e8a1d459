"""The kinds of work that can be queued. Each is loaded only if the queue holds one."""

from functools import cache

from node_agent.protocol.errors import STATE_UNREADABLE
from node_agent.queue.kinds.base import Kind


@cache
def named(name: str) -> Kind:
    """Return the kind with this name, which is a batch's `kind` or a job record's."""
    if name == "job":
        from node_agent.queue.kinds.job import JobKind

        return JobKind()
    if name == "worker":
        from node_agent.queue.kinds.worker import WorkerKind

        return WorkerKind()
    raise STATE_UNREADABLE(f"this release cannot queue a {name}", "Upgrade orca-fleet.")
