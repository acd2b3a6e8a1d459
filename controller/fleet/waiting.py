"""Waiting for jobs on any number of nodes, over one channel each."""

import threading
import time
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue

from controller.client.jobs import JobClient
from controller.fleet import locate, survey
from controller.fleet.fan import Connect, Fan
from controller.link.connection import Cancelled, Connection
from node_agent.protocol.errors import TOO_LARGE, UNREACHABLE, USAGE, OrcaError
from node_agent.protocol.status import Status
from node_agent.protocol.wait import (
    MAX_SESSIONS,
    AwaitChange,
    Change,
    Seen,
    Until,
    Waited,
    WaitResult,
    ending_of,
)

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 5
# However short the timeout, each node is given so long to say how things stand.
_FIRST_ANSWER_SECONDS = 10
# So that `any_one` also names what had ended already on a slightly slower node.
_STRAGGLER_SECONDS = 0.5
_TICK_SECONDS = 0.2


def wait(
    sessions: Sequence[str],
    nodes: Sequence[str] | None = None,
    *,
    any_one: bool = False,
    until: Until = "done",
    timeout_seconds: float | None = None,
    on_change: Callable[[Waited], None] | None = None,
    connect: Connect[JobClient] = JobClient,
    cancelled: threading.Event | None = None,
) -> WaitResult:
    """Wait for `sessions`, which are sought on `nodes` or else on the whole fleet.

    It only looks: whatever ends the wait, the jobs go on.
    """
    began = time.monotonic()
    _check(sessions, until, timeout_seconds)
    homes = locate.nodes_of(list(dict.fromkeys(sessions)), nodes, connect)
    pending = {session: Waited(node, session, "pending") for session, node in homes.items()}
    rested: list[Waited] = []
    deadline = float("inf") if timeout_seconds is None else began + timeout_seconds
    patience = time.monotonic() + _FIRST_ANSWER_SECONDS
    with _Followers(homes, until, connect) as news:
        while pending:
            if cancelled and cancelled.is_set():
                raise Cancelled
            if any_one and rested:
                deadline, patience = 0, min(patience, time.monotonic() + _STRAGGLER_SECONDS)
            has_heard_all = all(waited.job for waited in pending.values())
            left = (deadline if has_heard_all else max(deadline, patience)) - time.monotonic()
            if left <= 0:
                break
            for change in news.take(min(left, _TICK_SECONDS)):
                waited = pending[change.name]
                waited.job, waited.outcome = change.job, ending_of(change.job, until) or "pending"
                if waited.outcome != "pending":
                    rested.append(pending.pop(change.name))
                if on_change:
                    on_change(waited)
    timed_out = bool(pending) and not (any_one and rested)
    for waited in pending.values() if timed_out else []:
        waited.outcome = "timed_out"
    return WaitResult(timed_out, [*rested, *pending.values()])


def _check(sessions: Sequence[str], until: str, timeout_seconds: float | None) -> None:
    if not sessions:
        raise USAGE("name at least one session to wait for")
    if len(sessions) > MAX_SESSIONS:
        raise TOO_LARGE(f"{len(sessions)} sessions were named; the limit is {MAX_SESSIONS}")
    if until not in ("done", "idle"):
        raise USAGE(f"a wait is for `done` or `idle`, not {until!r}")
    if timeout_seconds is not None and not timeout_seconds >= 0:
        raise USAGE(f"{timeout_seconds} is not a number of seconds to wait")


class _Followers:
    """One thread for each node, which passes on every change until its sessions have ended."""

    def __init__(self, homes: dict[str, str], until: Until, connect: Connect[JobClient]) -> None:
        self._homes = homes
        self._until = until
        self._connect = connect
        self._news: SimpleQueue[list[Change]] = SimpleQueue()
        self._over = threading.Event()

    def __enter__(self) -> "_Followers":
        self._fan = Fan(list(dict.fromkeys(self._homes.values())), self._follow)
        return self

    def __exit__(self, *_exception: object) -> None:
        self._over.set()

    def take(self, timeout: float) -> list[Change]:
        while ended := self._fan.next(0):
            if isinstance(ended[1], OrcaError):
                raise ended[1]
        try:
            return self._news.get(timeout=timeout)
        except Empty:
            return []

    def _follow(self, node: str) -> None:
        request = AwaitChange({name: None for name, home in self._homes.items() if home == node})
        with self._connect(node) as client:
            client._connection.cancelled = self._over
            while request.sessions:
                changes = self._ask(client._connection, request)
                self._news.put(changes)
                for change in changes:
                    request.sessions[change.name] = Seen(change.job.job_id, change.mark)
                    if ending_of(change.job, self._until):
                        del request.sessions[change.name]

    def _ask(self, connection: Connection, request: AwaitChange) -> list[Change]:
        node, pause = connection.endpoint.name, 0.0
        while True:
            try:
                # After an outage, a call that is answered at once shows that the node is back.
                if pause:
                    connection.call(Status(job_limit=1, include_gpus=False))
                    connection.notify(f"{node} is back")
                    pause = 0.0
                return connection.call(request)
            except OrcaError as error:
                if not (UNREACHABLE.matches(error) and _is_known_to_have(node, request)):
                    raise
                if not pause:
                    connection.notify(f"{error.message}; trying again until it is back")
            pause = min(2 * pause or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
            self._over.wait(pause)


def _is_known_to_have(node: str, request: AwaitChange) -> bool:
    """Otherwise the node's name may be mistyped, which no patience would mend."""
    return any(
        seen or survey.last_known_jobs(node, session) for session, seen in request.sessions.items()
    )
