"""Finding a request's handler. A handler's module is imported only when it is asked for.

The request tagged `files.read` is handled by the function `read` of the module `files` here.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from node_agent.protocol.errors import BAD_REQUEST
from node_agent.protocol.frames import Request
from node_agent.system.context import Context

Handler = Callable[[Any, Context], Any]

# These must work on a login node that cannot reach Slurm, and `read` must load nothing more.
_AREAS_WITHOUT_JOBS = {"config", "doctor", "files", "patch", "provision", "run", "transfer"}


def preload(area: str) -> None:
    """Import the handlers that the first request is expected to need."""
    import_module(f"{__name__}.{area}")


def call(request: Request[Any], context: Context) -> Any:
    """Carry out a request, and return its reply."""
    op = str(request.__struct_config__.tag)
    _, handler = find(op)
    if op.partition(".")[0] in _AREAS_WITHOUT_JOBS:
        return handler(request, context)
    from node_agent.handlers import login_node

    return login_node.call(handler, request, context)


@cache
def find(op: str) -> tuple[type[Request[Any]], Handler]:
    """Return an operation's request type, which its handler declares, and that handler."""
    area, _, verb = op.partition(".")
    handler: Any = getattr(_module(area), verb, None)
    kind = getattr(handler, "__annotations__", {}).get("request")
    if kind is None or kind.__struct_config__.tag != op:
        raise BAD_REQUEST(f"there is no operation {op!r}")
    return kind, handler


def _module(area: str) -> object | None:
    name = f"{__name__}.{area}"
    try:
        return import_module(name) if area.isidentifier() else None
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return None
