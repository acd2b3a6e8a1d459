"""Operations on the node's clones."""

from node_agent.protocol.repos import ReceiveBase
from node_agent.protocol.trees import ReceiveLfs, ReceiveObjects
from node_agent.system.context import Context
from node_agent.workers.repos import base, clones, receiving


def receive_base(request: ReceiveBase, context: Context) -> None:
    base.receive(clones.open_clone(request.repo, context), request.repo, request.size, context)


def receive_objects(request: ReceiveObjects, context: Context) -> None:
    receiving.receive_objects(clones.open_clone(request.repo, context), request, context)


def receive_lfs(request: ReceiveLfs, context: Context) -> None:
    receiving.receive_lfs(clones.open_clone(request.repo, context), request, context)
