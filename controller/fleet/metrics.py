"""Gathering one metric from the jobs of many nodes."""

from collections.abc import Sequence

from controller.client.jobs import JobClient
from controller.link.fan import Connect, Fan
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import NO_SUCH_SESSION
from node_agent.protocol.metrics import Metric, Score, Scores, check_metric
from node_agent.protocol.names import session_in
from node_agent.protocol.sessions import Patterns, SessionFailure


def gather(
    words: list[str], name: str, history: int, nodes: Sequence[str], connect: Connect[JobClient]
) -> Scores:
    """Ask every node at once, and sort all their scores together."""
    check_metric(Metric(words, name))

    def ask(node: str) -> Scores:
        with connect(node) as client:
            return client.metric(words, name, history=history)

    by_id: dict[str, Score] = {}  # One machine may have two names.
    failures = []
    for node, reply in Fan(list(nodes), ask):
        if isinstance(reply, OrcaError):
            failures.append(SessionFailure.of(node, node, reply))
        else:
            by_id |= {score.job_id: score for score in reply.scores}
    names = {name for score in by_id.values() for name in (score.session, score.sweep) if name}
    for word in words:
        if not any(map(Patterns([session_in(word)]).cover, names)):
            error = NO_SUCH_SESSION(f"{word!r} matches no job", "List them: orca-ctl status")
            failures.append(SessionFailure.of(word, None, error))
    return Scores(name, sorted(by_id.values(), key=Score.rank), failures)
