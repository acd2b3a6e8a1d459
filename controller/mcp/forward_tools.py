"""The tool that opens a job's port on this machine."""

import threading
from typing import Annotated

from msgspec import Meta

from controller.client.node import Node
from controller.link.forwarding import Forward
from controller.mcp.tool import Effect, tool

# By node and port there. They last as long as the server.
_open: dict[tuple[str, int], Forward] = {}
_lock = threading.Lock()


@tool(Effect.ADDS)
def orca_forward(
    node: Node,
    session: Annotated[str, Meta(description="The job or worker.")],
    port: Annotated[int | None, Meta(description="On the node. Default: its $ORCA_PORT.")] = None,
    close: Annotated[bool, Meta(description="Close the forward instead.")] = False,
) -> object:
    """Open a session's port on this machine's loopback, and return its url.

    It stays open until this server ends, and a repeat returns the same url.
    """
    new = node.forward(session, port)
    key = new.node, new.remote_port
    with _lock:
        forward = _open.pop(key, new) if close else _open.setdefault(key, new)
    if forward is not new:
        new.close()
    if close:
        forward.close()
        return {"node": forward.node, "remote_port": forward.remote_port, "closed": True}
    return forward.as_reply()
