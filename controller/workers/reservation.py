"""A spawn's place in the ledger, from before it is sent until its outcome is known."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from msgspec.structs import replace

from controller.state import ledger
from controller.state.ledger import LedgerEntry
from controller.workers.settling import WorkerListing, write_dispatched
from node_agent.protocol.dispatch import MAX_WORKERS, SESSION_TAKEN, Spawned
from node_agent.protocol.errors import Exit, OrcaError
from node_agent.system.store import letter_case, locks


class InFlightError(Exception):
    """Another process is sending the same spawn, or has sent it since we asked the node."""


def earlier_entry(session: str, node: str, spawn_id: str) -> LedgerEntry | None:
    """Return this spawn's entry from an earlier try, waiting while that is still being sent."""
    wait = locks.Wait(f"another spawn of {session} to finish")
    while True:
        found = next((e for e in ledger.entries(node, session) if e.spawn_id == spawn_id), None)
        if found is None or not found.is_being_sent():
            return found
        wait.pause()


def refuse_name_used_elsewhere(entry: LedgerEntry) -> list[LedgerEntry]:
    """Refuse a name whose worker this node cannot tell us about. Return its other entries."""
    others = ledger.entries(session=entry.session)
    for other in others:
        # One with no `spawn_id` is the older scripts', whose workers the node does not list.
        if other.node != entry.node or other.spawn_id is None:
            raise _taken(other)
    if letter_case.is_ignored_in(entry.common_dir):
        _refuse_other_case(entry)
    return others


def _refuse_other_case(entry: LedgerEntry) -> None:
    """Refuse a session or branch that differs from another worker's only in case.

    On this disk two such sessions would share a ledger file, and two branches a tracking ref.
    """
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
def reserved(
    entry: LedgerEntry, max_workers: int, listing: WorkerListing, busy: list[str]
) -> Iterator[None]:
    """Hold `entry` as pending. A refusal withdraws it; any other failure leaves it uncertain.

    `busy` are the sessions that held a slot when the node made `listing`.
    """
    with _pending([entry], listing, lambda: _check_room(entry, max_workers, busy, listing)):
        yield


def reserved_together(
    entries: list[LedgerEntry], listing: WorkerListing
) -> AbstractContextManager[None]:
    """Like `reserved`, for the workers of a queued spawn. The node holds them to `max_workers`."""
    return _pending(entries, listing, lambda: None)


@contextmanager
def _pending(
    entries: list[LedgerEntry], listing: WorkerListing, check_room: Callable[[], None]
) -> Iterator[None]:
    first = entries[0]
    with ExitStack() as sending:
        with ledger.locked():
            listing.settle(first.node)
            replaced = [_check_name(entry, listing) for entry in entries]
            check_room()
            for entry in entries:
                ledger.write(entry)
            sending.enter_context(locks.locked(first.lock_path, 10, temporary=bool(first.sweep)))
        try:
            yield
        except BaseException as error:
            with ledger.locked():
                for entry, before in zip(entries, replaced, strict=True):
                    if not isinstance(error, OrcaError) or error.exit_code == Exit.UNCERTAIN:
                        entry.state = "uncertain"
                        ledger.write(entry)
                    elif before:
                        ledger.write(before)
                    else:
                        ledger.remove(entry)
            raise


def confirm(entry: LedgerEntry, spawned: Spawned) -> None:
    """Record in the ledger that the worker has started."""
    with ledger.locked():
        write_dispatched(entry, spawned)


def confirm_together(entries: list[LedgerEntry], spawned: Spawned) -> None:
    """Record in the ledger that the workers of a queued spawn are in the node's queue."""
    with ledger.locked():
        for entry in entries:
            write_dispatched(entry, replace(spawned, spawn_id=entry.spawn_id or spawned.spawn_id))


def _check_name(entry: LedgerEntry, listing: WorkerListing) -> LedgerEntry | None:
    """Refuse a name that is in use. Return the entry that `entry` replaces, if there is one."""
    replaced = None
    for other in refuse_name_used_elsewhere(entry):
        if not listing.covers(other):
            raise InFlightError if other.spawn_id == entry.spawn_id else _taken(other)
        if other.session in listing.workers and not entry.resumed:
            raise _taken(other)
        if other.path == entry.path:
            replaced = other
        elif other.session not in listing.workers:  # Another repository's, and long cleaned up.
            ledger.remove(other)
    return replaced


def _check_room(
    entry: LedgerEntry, max_workers: int, at_work: list[str], listing: WorkerListing
) -> None:
    def may_have_started(other: LedgerEntry) -> bool:
        is_new = other.is_unsettled or not other.settled_before(listing.asked_at)
        return is_new and not other.queued

    busy = [
        other.session
        for other in ledger.entries(entry.node)
        if other.session != entry.session and (other.session in at_work or may_have_started(other))
    ]
    if len(busy) >= max_workers:
        names = f" ({', '.join(busy[:10])}{', …' if busy[10:] else ''})" if busy else ""
        raise MAX_WORKERS(
            f"unfinished workers on {entry.node}: {len(busy)}{names}; max_workers is {max_workers}",
            f"Wait for one (--queue SECONDS), or: orca-ctl config set -n {entry.node} "
            f"max_workers {len(busy) + 1}",
        )


def _taken(other: LedgerEntry) -> OrcaError:
    return SESSION_TAKEN(
        f"the session {other.session} is taken by a spawn to {other.node} "
        f"(branch {other.branch}, {other.state})",
        f"Choose another --session, or: orca-ctl cleanup {other.session} -n {other.node}",
    )
