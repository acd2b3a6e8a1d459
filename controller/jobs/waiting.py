"""Waits for jobs to finish, over one connection to each of their nodes."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from queue import Empty, SimpleQueue

from controller.jobs.last_known import last_known_jobs
from controller.link.connection import Cancelled, Connection
from controller.link.fan import Fan
from controller.link.reconnecting import Reconnector
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.sessions import MAX_SESSIONS, check_sessions
from node_agent.protocol.status import Status
from node_agent.protocol.wait import (
    AwaitChange,
    Change,
    Seen,
    Until,
    Waited,
    WaitResult,
    ending_of,
)

# However short the timeout, each node gets this long for its first answer.
_FIRST_ANSWER_SECONDS = 10
# `any_one` waits this much longer, to include jobs that had already ended on a slower node.
_STRAGGLER_SECONDS = 0.5
_TICK_SECONDS = 0.2


# Opens a connection to a node. Setting the event must end the call that is in progress on it.
Connect = Callable[[str, threading.Event], AbstractContextManager[Connection]]


def wait(
    sessions: Sequence[str],
    *,
    locate: Callable[[Sequence[str]], Iterable[tuple[str, str]]],
    connect: Connect,
    any_one: bool,
    until: Until,
    timeout_seconds: float | None,
    on_change: Callable[[Waited], None] | None = None,
    cancelled: threading.Event | None = None,
) -> WaitResult:
    """Wait for `sessions`, whose (node, session) pairs `locate` gives.

    It only reads: however the wait ends, the jobs keep running.
    """
    began = time.monotonic()
    if not sessions:
        raise USAGE("name at least one session to wait for", "Or wait for anything: wait --any")
    check_sessions(sessions)
    check_options(until, timeout_seconds)
    pending = {(node, name): Waited(node, name, "pending") for node, name in locate(sessions)}
    finished: list[Waited] = []
    deadline = float("inf") if timeout_seconds is None else began + timeout_seconds
    answers_due = time.monotonic() + _FIRST_ANSWER_SECONDS
    with _Followers(list(pending), until, connect) as followers:
        while pending:
            if cancelled and cancelled.is_set():
                raise Cancelled
            if any_one and finished:
                deadline, answers_due = 0, min(answers_due, time.monotonic() + _STRAGGLER_SECONDS)
            has_heard_all = all(waited.job for waited in pending.values())
            left = (deadline if has_heard_all else max(deadline, answers_due)) - time.monotonic()
            if left <= 0:
                break
            for node, change in followers.take(min(left, _TICK_SECONDS)):
                waited = pending[node, change.name]
                waited.job, waited.outcome = change.job, ending_of(change.job, until) or "pending"
                if waited.outcome != "pending":
                    finished.append(pending.pop((node, change.name)))
                if on_change:
                    on_change(waited)
    timed_out = bool(pending) and not (any_one and finished)
    for waited in pending.values() if timed_out else []:
        waited.outcome = "timed_out"
    return WaitResult(timed_out, [*finished, *pending.values()])


def check_options(until: str, timeout_seconds: float | None) -> None:
    if until not in ("done", "idle"):
        raise USAGE(f"a wait is for `done` or `idle`, not {until!r}")
    if timeout_seconds is not None and not timeout_seconds >= 0:
        raise USAGE(f"{timeout_seconds} is not a number of seconds to wait")


class _Followers:
    """One thread for each node, which passes on every change until its sessions have ended."""

    def __init__(self, jobs: list[tuple[str, str]], until: Until, connect: Connect) -> None:
        self._jobs = jobs
        self._until = until
        self._connect = connect
        self._changes: SimpleQueue[list[tuple[str, Change]]] = SimpleQueue()
        self._over = threading.Event()

    def __enter__(self) -> "_Followers":
        self._fan = Fan(list(dict.fromkeys(node for node, _ in self._jobs)), self._follow)
        return self

    def __exit__(self, *_exception: object) -> None:
        self._over.set()

    def take(self, timeout: float) -> list[tuple[str, Change]]:
        """Return the next changes, each with its node, or nothing if `timeout` passes."""
        while ended := self._fan.next(0):
            if isinstance(ended[1], OrcaError):
                raise ended[1]
        try:
            return self._changes.get(timeout=timeout)
        except Empty:
            return []

    def _follow(self, node: str) -> None:
        awaited: dict[str, Seen | None] = {name: None for home, name in self._jobs if home == node}
        running: set[str] = set()
        with self._connect(node, self._over) as connection:
            while awaited:
                # A glob may stand for more than one call takes. Those not yet seen go first, and
                # then those that are next to end.
                by_urgency = sorted(awaited, key=lambda n: (bool(awaited[n]), n not in running))
                request = AwaitChange({name: awaited[name] for name in by_urgency[:MAX_SESSIONS]})
                changes = self._ask(connection, request)
                self._changes.put([(node, change) for change in changes])
                for change in changes:
                    awaited[change.name] = Seen(change.job.job_id, change.mark)
                    if ending_of(change.job, self._until):
                        del awaited[change.name]
                    elif change.job.state == "running":
                        running.add(change.name)

    def _ask(self, connection: Connection, request: AwaitChange) -> list[Change]:
        """Return the node's next changes, reconnecting as often as needed."""
        node = connection.endpoint.name
        reconnector = Reconnector(connection, longest_pause_seconds=5)

        def attempt() -> list[Change]:
            if reconnector.is_down:
                # A call that is answered at once shows that the node is back.
                connection.call(Status(job_limit=1, include_gpus=False))
                reconnector.note_answer()
            return connection.call(request)

        return reconnector.call(attempt, is_known=lambda: _is_known_to_have(node, request))


def _is_known_to_have(node: str, request: AwaitChange) -> bool:
    """Return whether the node ever listed one of the jobs. If not, its name may be mistyped."""
    return any(seen or last_known_jobs(node, session) for session, seen in request.sessions.items())
