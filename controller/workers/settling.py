"""Bringing pending and uncertain ledger entries into line with the workers that a node has."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from controller.link.connection import Connection
from controller.state import ledger
from controller.state.ledger import LedgerEntry, Remote
from node_agent.protocol.errors import OrcaError

if TYPE_CHECKING:
    from node_agent.protocol.dispatch import Spawned, WorkerBrief


class WorkerListing:
    """The workers that a node listed for `sessions`, when it was asked at `asked_at`."""

    def __init__(self, workers: list["WorkerBrief"], sessions: list[str], asked_at: float) -> None:
        self.workers = {worker.session: worker for worker in workers}
        self.sessions = sessions
        self.asked_at = asked_at

    def covers(self, entry: LedgerEntry) -> bool:
        """Return whether we asked about this entry, and late enough to trust the answer."""
        return entry.session in self.sessions and entry.settled_before(self.asked_at)

    def settle(self, node: str) -> None:
        """Confirm or remove each unsettled entry that is covered. The caller locks the ledger."""
        for entry in ledger.entries(node):
            if entry.is_unsettled and self.covers(entry):
                _settle_entry(entry, self.workers.get(entry.session))


def settle(connection: Connection) -> None:
    """Ask a node about its unsettled entries, and update them. With none, nothing is sent."""
    with suppress(OSError, OrcaError):  # They stay as they are, for the next command to settle.
        node = connection.endpoint.name
        if sessions := [entry.session for entry in ledger.entries(node) if entry.is_unsettled]:
            # Every `status` gets here, and few need the spawn protocol.
            from node_agent.protocol.dispatch import FindWorkers

            asked_at = time.time()
            listing = WorkerListing(connection.call(FindWorkers(sessions)), sessions, asked_at)
            with ledger.locked():
                listing.settle(node)


def write_dispatched(entry: LedgerEntry, spawned: "Spawned") -> None:
    """Record that the entry's worker has started. The caller locks the ledger."""
    entry.state, entry.spawn_id = "dispatched", spawned.spawn_id
    entry.queued |= spawned.state == "queued"  # A cluster queues every spawn.
    entry.job_id = None if entry.queued else spawned.job_id
    entry.remote = Remote(spawned.root, spawned.metadata_file, spawned.status_file)
    entry.receipt.sha256 = spawned.receipt_sha256
    entry.pm.origin_main_sha = spawned.base_sha
    entry.prompt.delivered = bool(entry.prompt.sha256) and spawned.agent.task_delivered
    ledger.write(entry)


def _settle_entry(entry: LedgerEntry, worker: "WorkerBrief | None") -> None:
    if worker and (worker.preparing or worker.made is None):
        return
    made = worker.made if worker else None
    # A resume that never began leaves the worker that it was to resume.
    if made and (made.spawn_id == entry.spawn_id or entry.resumed):
        write_dispatched(entry, made)
    else:
        ledger.remove(entry)
