"""From a request to its handler. A handler's module is imported only when it is asked for."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from node_agent.protocol.errors import BAD_REQUEST
from node_agent.protocol.frames import Request
from node_agent.system.context import Context

Handler = Callable[[Any, Context], Any]

# An operation's tag, and the module here whose function of the same name handles it.
MODULES = {
    "probe": "probe",
    "spawn": "spawn",
    "config": "config",
    # Jobs
    "launch": "jobs",
    "stop": "jobs",
    "status": "status",
    # Files
    # Patches
}


def find(op: str) -> tuple[type[Request[Any]], Handler]:
    """The handler of an operation, and the type that its `request` parameter declares."""
    if op not in MODULES:
        raise BAD_REQUEST(f"there is no operation {op!r}")
    handler = getattr(import_module(f"{__name__}.{MODULES[op]}"), op)
    return handler.__annotations__["request"], handler
