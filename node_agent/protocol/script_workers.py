"""Asking after the workers that the older dispatch scripts started, which only a ledger names."""

from msgspec import Struct

from node_agent.protocol.frames import Request
from node_agent.protocol.workers import WorkerStatus


class ScriptWorker(Struct):
    """Where the ledger says that the worker's clone and report are."""

    session: str
    root: str | None
    status_file: str | None


class LookAtScriptWorkers(Request[list[WorkerStatus]], tag="script_workers.look"):
    """The state and report of each, less any that `orca-node spawn` started for the scripts."""

    read_only = True

    workers: list[ScriptWorker]
