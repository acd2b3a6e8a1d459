"""The status of workers that the dispatch scripts started, which only a ledger lists."""

from msgspec import Struct

from node_agent.protocol.frames import Request
from node_agent.protocol.workers import WorkerStatus


class ScriptWorker(Struct):
    """Where the ledger says that the worker's clone and report are."""

    session: str
    root: str | None
    status_file: str | None


class LookAtScriptWorkers(Request[list[WorkerStatus]], tag="script_workers.look"):
    """Get each one's state and report, except those that `orca-node spawn` started."""

    read_only = True

    workers: list[ScriptWorker]
