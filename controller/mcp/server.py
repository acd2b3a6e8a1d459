"""The stdio server. Each call runs in a thread of its own, on a channel of its own."""

import time
from collections import deque
from contextlib import closing, suppress
from typing import Any

import anyio
import msgspec
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from controller import __version__
from controller.client.pool import Pool, PooledOpener
from controller.link.connection import Cancelled
from controller.mcp import (
    event_tools,
    file_tools,
    forward_tools,
    hints,
    hosts,
    job_tools,
    review_tools,
    worker_tools,
)
from controller.mcp.tool import Effect, Tool
from node_agent.protocol.errors import USAGE
from node_agent.system import failures

TOOLS = {
    found.name: found
    for module in (job_tools, event_tools, worker_tools, review_tools, file_tools, forward_tools)
    for found in vars(module).values()
    if isinstance(found, Tool)
}
# The names that remote-fleet's server has for six of them. They can always be called, but are
# listed only on request, because an agent pays for the list in every conversation.
_REMOTE_FLEET_NAMES = {
    "remote_status": job_tools.orca_status,
    "remote_run": job_tools.orca_run,
    "remote_launch_tmux": job_tools.orca_launch,
    "remote_stop_job": job_tools.orca_stop,
    "remote_read_file": file_tools.orca_read,
    "remote_apply_patch": file_tools.orca_patch,
}

_INSTRUCTIONS = (
    "Runs commands, long jobs and coding agents on the user's other machines, and reads and edits "
    "files there. To hand over a task: orca_spawn, orca_wait, orca_diff, orca_land. A reply's next "
    "is the call that usually follows; its add names an argument that you must choose. Sessions "
    "are found on any node, so host is seldom needed. A remote path is absolute, or relative to "
    "the node's home. A failure has error.code and error.hint; after a lost link, every call but "
    "orca_run is safe to repeat as it was."
)
_PROGRESS_SECONDS = 2
_KEPT_NOTES = 5
# The SDK reads and writes in anyio's shared threads, which long calls must not use up.
_MOST_CALLS = 256


class _Call:
    """What the event loop and a call's thread share."""

    def __init__(self, pool: Pool) -> None:
        self.notes: deque[str] = deque(maxlen=_KEPT_NOTES)
        # Every client is checked, since a ledger or a saved operation id may name any node.
        self.clients = PooledOpener(pool, self.notes.append, hosts.require_offered)


class _Handlers:
    def __init__(self, listed: dict[str, Tool]) -> None:
        self._listed = listed
        self._pool = Pool()
        self._threads = anyio.CapacityLimiter(_MOST_CALLS)

    async def list_tools(self, _context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(*named) for named in self._listed.items()])

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        call = _Call(self._pool)
        async with anyio.create_task_group() as background:
            background.start_soon(_report_progress, context, call)
            try:
                reply = await anyio.to_thread.run_sync(
                    self._answer, params, call, abandon_on_cancel=True, limiter=self._threads
                )
            finally:
                # The thread closes its channel on this, and that ends the remote command.
                call.clients.cancel()
                background.cancel_scope.cancel()
        # A cancelled call does not get here, and so keeps its operation ids for a repeat.
        call.clients.mark_answer_shown()
        return _result(reply, list(call.notes))

    def _answer(self, params: types.CallToolRequestParams, call: _Call) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        try:
            with suppress(Cancelled), closing(call.clients):
                fields = msgspec.to_builtins(self._run(params.name, params.arguments or {}, call))
        except Exception as error:
            fields = {"error": failures.as_fields(failures.explain(error))}
        return fields

    def _run(self, name: str, given: dict[str, Any], call: _Call) -> object:
        tool = TOOLS.get(name) or _REMOTE_FLEET_NAMES.get(name)
        if tool is None:
            raise USAGE(f"there is no tool {name[:100]!r}", f"The tools are: {', '.join(TOOLS)}.")
        arguments = tool.check(given)
        if not (tool.needs_node or tool.needs_fleet):
            return tool.function(**arguments)
        host = arguments["host"] if tool.takes_host else arguments.pop("host")
        fleet = hosts.fleet_of(host, call.clients)
        if tool.needs_fleet:
            return tool.function(fleet, **arguments)
        session = arguments.get("session") or arguments.get("in_session")
        is_sought = session and len(fleet.nodes()) > 1
        node = fleet.locate(str(session))[0].node if is_sought else hosts.only_host(fleet)
        return tool.function(fleet.node(node), **arguments)


async def _report_progress(context: ServerRequestContext[Any], call: _Call) -> None:
    began = time.monotonic()
    while True:
        await anyio.sleep(_PROGRESS_SECONDS)
        seconds = round(time.monotonic() - began)
        message = call.notes[-1] if call.notes else f"{seconds} s so far"
        await context.session.report_progress(seconds, message=message)


def _describe(name: str, tool: Tool) -> types.Tool:
    return types.Tool(
        name=name,
        description=tool.description,
        input_schema=tool.schema(),
        annotations=types.ToolAnnotations(
            read_only_hint=tool.effect is Effect.LOOKS,
            destructive_hint=tool.effect is Effect.DESTROYS,
        ),
    )


def _result(fields: dict[str, Any], notes: list[str]) -> types.CallToolResult:
    if fields.get("error") is None:
        fields.pop("error", None)
    else:
        hints.rewrite_in(fields, TOOLS)
    if notes:
        fields["notes"] = notes
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=msgspec.json.encode(fields).decode())],
        structured_content=fields,
        is_error="error" in fields,
    )


async def _serve(listed: dict[str, Tool]) -> None:
    handlers = _Handlers(listed)
    server: Server[Any] = Server(
        "orca-fleet",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def serve(*, remote_fleet_names: bool = False) -> None:
    """Serve until standard input ends. The caller then exits, which closes every channel."""
    anyio.run(_serve, TOOLS | _REMOTE_FLEET_NAMES if remote_fleet_names else TOOLS)
