import json
from contextlib import ExitStack
from functools import partial

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters


class Session:
    """The SDK's client, talking to a real `orca-ctl mcp`, for tests that are not async."""

    def __init__(self, portal, client):
        self._portal = portal
        self._client = client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def start(self, name, on_progress=None, **arguments):
        """A future of the call's result. Cancelling it cancels the call."""

        async def report(_progress, _total, message):
            on_progress(message)

        call = partial(self._client.call_tool, progress_callback=report if on_progress else None)
        return self._portal.start_task_soon(call, name, arguments)

    def reply(self, name, is_error, arguments):
        result = self.start(name, **arguments).result(180)
        self.last_text = result.content[0].text
        assert result.is_error == is_error, self.last_text
        assert json.loads(self.last_text) == result.structured_content
        return result.structured_content

    def call(self, name, **arguments):
        return self.reply(name, False, arguments)

    def fail(self, name, **arguments):
        return self.reply(name, True, arguments)


@pytest.fixture
def connect(pm):
    """Starts a server in `cwd`. It must never write to its standard error."""
    with ExitStack() as stack:
        errors = pm.directory / "mcp-errors"

        def start(cwd=pm.home, flags=""):
            line = f"exec orca-ctl mcp {flags} 2>>{errors}"
            server = StdioServerParameters(command="sh", args=["-c", line], env=pm.env, cwd=cwd)
            portal = stack.enter_context(start_blocking_portal())
            client = stack.enter_context(portal.wrap_async_context_manager(Client(server)))
            return Session(portal, client)

        yield start
    assert errors.read_text() == ""


@pytest.fixture
def session(node, connect):
    return connect()
