"""Doing one thing to many sessions, so that one failure neither stops nor hides the rest."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import Struct

from controller.client.base import Client
from controller.client.jobs import JobClient
from controller.fleet.locate import Selection
from controller.link.fan import Connect, Fan
from node_agent.protocol.errors import Exit, OrcaError
from node_agent.protocol.jobs import Stopped
from node_agent.protocol.sessions import SessionFailure
from node_agent.system import failures

if TYPE_CHECKING:
    from controller.workers.collect import Collected

C = TypeVar("C", bound=Client)
R = TypeVar("R")


class Results(Struct, Generic[R]):
    """The reply for each session, and what went wrong. A session may be in both lists."""

    sessions: list[R]
    failures: list[SessionFailure]

    def exit_code(self) -> int:
        """Return 0 without failures, 70 if any may have taken effect, and otherwise 1."""
        if any(failure.exit_code == Exit.UNCERTAIN for failure in self.failures):
            return Exit.UNCERTAIN
        return Exit.REFUSED if self.failures else Exit.OK


def one_by_one(
    selection: Selection,
    connect: Connect[C],
    work: Callable[[C, str], R],
    on_each: Callable[[R], None] | None = None,
) -> Results[R]:
    """Do `work` for each session in turn. After a node stops answering, it is not asked again."""
    results: Results[R] = Results([], list(selection.failures))
    for node, sessions in selection.by_node().items():
        outage: OrcaError | None = None
        with connect(node) as client:
            for session in sessions:
                try:
                    if outage:
                        raise outage
                    reply = work(client, session)
                except Exception as cause:
                    error = failures.explain(cause)
                    outage = error if error.exit_code == Exit.UNREACHABLE else None
                    results.failures.append(SessionFailure.of(session, node, error))
                else:
                    results.sessions.append(reply)
                    if on_each:
                        on_each(reply)
    return results


def stop(
    selection: Selection, connect: Connect[JobClient], grace_seconds: float, signal: str
) -> Results[Stopped]:
    """Stop the sessions with one call to each node, and on all the nodes at once."""
    by_node = selection.by_node(without=selection.ended)

    def ask(node: str) -> tuple[list[Stopped], list[SessionFailure]]:
        with connect(node) as client:
            reply = client._stop_many(by_node[node], grace_seconds, signal)
        return reply.stopped, [*reply.failures, *_survivors(reply.stopped)]

    results: Results[Stopped] = Results([], list(selection.failures))
    replies = dict(iter(Fan(list(by_node), ask)))
    for node, sessions in by_node.items():
        if isinstance(reply := replies[node], OrcaError):
            results.failures += [SessionFailure.of(session, node, reply) for session in sessions]
        else:
            results.sessions += reply[0]
            results.failures += reply[1]
    return results


def _survivors(stopped: Iterable[Stopped]) -> list[SessionFailure]:
    return [
        SessionFailure.of(one.session, one.node, error)
        for one in stopped
        if (error := one.failure())
    ]


def unverified(collected: Iterable["Collected"]) -> list[SessionFailure]:
    from node_agent.protocol.landing import VERIFY_FAILED

    error = VERIFY_FAILED("it was fetched, but not verified", "See its verify commands' output.")
    return [SessionFailure.of(one.session, one.node, error) for one in collected if one.exit_code()]
