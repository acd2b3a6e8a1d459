"""Operations on the node's clones."""

from node_agent.protocol.repos import ReceiveBase
from node_agent.system.context import Context
from node_agent.workers.repos import base, clones


def receive_base(request: ReceiveBase, context: Context) -> None:
    base.receive(clones.open_clone(request.repo, context), request.repo, request.size, context)
