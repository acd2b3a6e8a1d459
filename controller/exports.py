"""The public names of the package: the client, its exception, and every type in a reply."""

from controller.client.node import Node
from node_agent.protocol.errors import OrcaError

__all__ = ["Node", "OrcaError"]
