"""orca-ctl mcp."""

import signal

import click

from controller.cli.common import Cli, command


@command(
    examples=["claude mcp add orca -- orca-ctl mcp", "codex mcp add orca -- orca-ctl mcp"],
)
@click.option("--remote-fleet-names", is_flag=True, help="Also list remote-fleet's remote_* tools.")
def mcp(_cli: Cli, remote_fleet_names: bool) -> None:
    """Serve MCP tools on standard input and output, for an agent that manages the work.

    It offers the configured nodes and the aliases in your ssh config, and no other host. If
    REMOTE_FLEET_HOSTS is set, it offers only the hosts in that comma list.
    """
    from controller.mcp.server import serve

    # The SDK reads its input in a thread that Ctrl-C could not interrupt.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    serve(remote_fleet_names=remote_fleet_names)
