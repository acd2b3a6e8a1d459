"""The workers that the older dispatch scripts have in a ledger, as their node sees them now."""

import time

from controller.link.connection import Connection
from controller.state import ledger
from node_agent.protocol import attention
from node_agent.protocol.script_workers import LookAtScriptWorkers, ScriptWorker
from node_agent.protocol.workers import WorkerStatus


def look(connection: Connection, session: str | None = None) -> list[WorkerStatus]:
    """Return the scripts' workers on a node, or the one named. With none, nothing is sent."""
    found = ledger.entries(connection.endpoint.name, session)
    entries = {entry.session: entry for entry in found if entry.spawn_id is None}
    if not entries:
        return []
    asked = [ScriptWorker(name, e.remote.root, e.remote.status_file) for name, e in entries.items()]
    workers = connection.call(LookAtScriptWorkers(asked))
    for worker in workers:
        entry = entries[worker.session]
        worker.backend, worker.base_sha = entry.worker_backend, entry.pm.origin_main_sha
        worker.branch, worker.remote_branch = entry.branch, entry.remote_branch
        began = time.gmtime(entry.spawned_at_epoch)
        worker.started_at = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", began)
        attention.assess(worker)
    return workers


def unfinished(connection: Connection) -> list[str]:
    """Return the sessions of the scripts' workers that count against the node's `max_workers`."""
    return [worker.session for worker in look(connection) if worker.holds_slot]
