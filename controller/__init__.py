"""Hand coding agents and long jobs to machines reachable by ssh. Only `__all__` is public."""

# Importing typing, or the client, would delay the start of ssh on the command line.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from controller.client.node import Node
    from node_agent.protocol.errors import OrcaError

__version__ = "0.1.0"
__all__ = ["Node", "OrcaError"]

_HOMES = {"Node": "controller.client.node", "OrcaError": "node_agent.protocol.errors"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_HOMES[name]), name)
