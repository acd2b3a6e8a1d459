"""Adding up what the workers of many nodes have used."""

from collections.abc import Mapping

from controller.client.review import ReviewClient, Usage
from controller.link.fan import Connect, Fan
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.review import WorkerUsage
from node_agent.protocol.sessions import SessionFailure


def gather(sessions_by_node: Mapping[str, list[str]], connect: Connect[ReviewClient]) -> Usage:
    """Ask these nodes at once. A node with no sessions listed gives all of its workers.

    A node that fails is named in the reply, unless no node answers: then its error is raised.
    """

    def ask(node: str) -> Usage:
        with connect(node) as client:
            return client._usage_of(sessions_by_node[node])

    replies = dict(iter(Fan(list(sessions_by_node), ask)))
    workers: dict[str, WorkerUsage] = {}
    errors: dict[str, OrcaError] = {}
    failures: list[SessionFailure] = []
    for node in sessions_by_node:
        reply = replies[node]
        if isinstance(reply, OrcaError):
            errors[node] = reply
        else:
            failures += reply.failures
            for worker in reply.workers:
                workers.setdefault(worker.job_id, worker)  # One machine may have two names.
    if errors and len(errors) == len(replies):
        raise next(iter(errors.values()))
    usage = Usage.of(workers.values())
    usage.failed_nodes = {node: error.message for node, error in errors.items()}
    usage.failures = failures
    return usage
