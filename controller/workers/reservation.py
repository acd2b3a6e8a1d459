"""A spawn's place in the ledger, from before it is sent until its outcome is known."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from controller.state import ledger
from controller.state.ledger import Entry, Remote
from node_agent.protocol.dispatch import MAX_WORKERS, SESSION_TAKEN, Spawned, WorkerBrief
from node_agent.protocol.errors import Exit, OrcaError
from node_agent.system.store import letter_case, locks


class Sighting:
    """What a node said of the workers of `sessions`, when it was asked at `asked_at`."""

    def __init__(self, workers: list[WorkerBrief], sessions: list[str], asked_at: float) -> None:
        self.workers = {worker.session: worker for worker in workers}
        self.sessions = sessions
        self.asked_at = asked_at

    def covers(self, entry: Entry) -> bool:
        return entry.session in self.sessions and entry.settled_before(self.asked_at)

    def settle(self, node: str) -> None:
        """Hold the ledger's lock."""
        for entry in ledger.entries(node):
            if entry.is_unsettled and self.covers(entry):
                _settle(entry, self.workers.get(entry.session))


class InFlightError(Exception):
    """Another process is sending the same spawn, or has sent it since we asked the node."""


def earlier_entry(session: str, node: str, spawn_id: str) -> Entry | None:
    """This spawn's own entry from an earlier try, once nobody is still sending that."""
    wait = locks.Wait(f"another spawn of {session} to finish")
    while True:
        found = next((e for e in ledger.entries(node, session) if e.spawn_id == spawn_id), None)
        if found is None or not found.is_being_sent():
            return found
        wait.pause()


def refuse_name_used_elsewhere(entry: Entry) -> list[Entry]:
    """Returns the entries of that name about which this node can tell the truth."""
    others = ledger.entries(session=entry.session)
    for other in others:
        # One with no `spawn_id` is the older scripts', whose workers the node does not list.
        if other.node != entry.node or other.spawn_id is None:
            raise _taken(other)
    if letter_case.is_ignored_in(entry.common_dir):
        _refuse_other_case(entry)
    return others


def _refuse_other_case(entry: Entry) -> None:
    """Here two such sessions would share a ledger file, and two such branches a tracking ref."""
    for other in ledger.entries(entry.node):
        for ours, theirs in ((entry.session, other.session), (entry.branch, other.branch)):
            differs_in_case = ours != theirs and ours.casefold() == theirs.casefold()
            if differs_in_case and other.common_dir == entry.common_dir:
                raise SESSION_TAKEN(
                    f"{ours} differs only in case from {theirs}, which the worker {other.session} "
                    "uses, and this machine's disk ignores case",
                    "Choose another --session and --branch.",
                )


@contextmanager
def reserved(entry: Entry, max_workers: int, sighting: Sighting, busy: list[str]) -> Iterator[None]:
    """Hold `entry` as pending. A refusal withdraws it; any other failure leaves it uncertain.

    `busy` are the sessions that held a slot at the sighting.
    """
    with ExitStack() as sending:
        with ledger.locked():
            sighting.settle(entry.node)
            replaced = _check_name(entry, sighting)
            _check_room(entry, max_workers, set(busy), sighting.asked_at)
            ledger.write(entry)
            sending.enter_context(locks.locked(entry.path, 10))
        try:
            yield
        except BaseException as error:
            with ledger.locked():
                if not isinstance(error, OrcaError) or error.exit_code == Exit.UNCERTAIN:
                    entry.state = "uncertain"
                    ledger.write(entry)
                elif replaced:
                    ledger.write(replaced)
                else:
                    ledger.remove(entry)
            raise


def confirm(entry: Entry, spawned: Spawned) -> None:
    with ledger.locked():
        _write_dispatched(entry, spawned)


def _settle(entry: Entry, worker: WorkerBrief | None) -> None:
    if worker and (worker.preparing or worker.made is None):
        return
    made = worker.made if worker else None
    # A resume that never began leaves the worker that it was to resume.
    if made and (made.spawn_id == entry.spawn_id or entry.resumed):
        _write_dispatched(entry, made)
    else:
        ledger.remove(entry)


def _write_dispatched(entry: Entry, spawned: Spawned) -> None:
    entry.state, entry.job_id, entry.spawn_id = "dispatched", spawned.job_id, spawned.spawn_id
    entry.remote = Remote(spawned.root, spawned.metadata_file, spawned.status_file)
    entry.receipt.sha256 = spawned.receipt_sha256
    entry.pm.origin_main_sha = spawned.base_sha
    entry.prompt.delivered = bool(entry.prompt.sha256) and spawned.agent.task_delivered
    ledger.write(entry)


def _check_name(entry: Entry, sighting: Sighting) -> Entry | None:
    """The entry that `entry` replaces, if there is one."""
    replaced = None
    for other in refuse_name_used_elsewhere(entry):
        if not sighting.covers(other):
            raise InFlightError if other.spawn_id == entry.spawn_id else _taken(other)
        if other.session in sighting.workers and not entry.resumed:
            raise _taken(other)
        if other.path == entry.path:
            replaced = other
        elif other.session not in sighting.workers:  # Another repository's, and long cleaned up.
            ledger.remove(other)
    return replaced


def _check_room(entry: Entry, max_workers: int, at_work: set[str], asked_at: float) -> None:
    busy = [
        other.session
        for other in ledger.entries(entry.node)
        if other.session != entry.session
        and (other.session in at_work or other.is_unsettled or not other.settled_before(asked_at))
    ]
    if len(busy) >= max_workers:
        names = f" ({', '.join(busy[:10])}{', …' if busy[10:] else ''})" if busy else ""
        raise MAX_WORKERS(
            f"unfinished workers on {entry.node}: {len(busy)}{names}; max_workers is {max_workers}",
            f"Wait for one (--queue SECONDS), or: orca-ctl config set -n {entry.node} "
            f"max_workers {len(busy) + 1}",
        )


def _taken(other: Entry) -> OrcaError:
    return SESSION_TAKEN(
        f"the session {other.session} is taken by a spawn to {other.node} "
        f"(branch {other.branch}, {other.state})",
        f"Choose another --session, or: orca-ctl cleanup {other.session} -n {other.node}",
    )
