"""orca-ctl mcp."""

import signal

from controller.cli.common import Cli, command


@command(
    examples=["claude mcp add orca -- orca-ctl mcp", "codex mcp add orca -- orca-ctl mcp"],
)
def mcp(_cli: Cli) -> None:
    """Serve MCP tools on standard input and output, for an agent that manages the work.

    It offers the configured nodes and the aliases in your ssh config, and no other host.
    """
    from controller.mcp.server import serve

    # The SDK reads its input in a thread that Ctrl-C could not interrupt.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    serve()
