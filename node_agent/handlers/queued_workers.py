"""Spawns and the queue. While the queue is empty, a direct spawn imports little of it."""

from node_agent.protocol.dispatch import Preflight, QueueSpawn, Spawn, Spawned, WorkerBrief
from node_agent.queue import store
from node_agent.queue.batches import Batch
from node_agent.system.context import Context


def enqueue(request: QueueSpawn, context: Context) -> Spawned:
    from node_agent.queue import spawning

    return _reply(*spawning.enqueue(request, context), context)


def find_repeat(request: Preflight, context: Context) -> Spawned | None:
    from node_agent.queue import spawning

    batch = spawning.find_repeat(
        request.session, request.spawn_id, request.operation_id, resume=request.resume
    )
    return _reply(batch, True, context) if batch else None


def admit_direct(request: Spawn, context: Context) -> None:
    if store.open_ids():
        from node_agent.queue import spawning

        spawning.admit_direct(request, context)


def briefs(sessions: set[str]) -> list[WorkerBrief]:
    if not store.open_ids():
        return []
    from node_agent.queue import spawn_lookup

    return spawn_lookup.briefs(sessions)


def _reply(batch: Batch, repeated: bool, context: Context) -> Spawned:
    from node_agent.handlers import queue_following
    from node_agent.queue import spawns
    from node_agent.queue.entries import Entry

    found = batch if batch.is_sweep else Entry(batch, 0)
    reply = spawns.describe(found, repeated=repeated)
    reply.queued = queue_following.status_of(found, context)
    reply.state, reply.exit_code = reply.queued.state, reply.queued.exit_code
    return reply
