"""`orca-ctl forward`."""

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.client.forwarding import ForwardClient


@command(examples=["orca-ctl forward fix", "orca-ctl forward train 6006"])
@click.argument("session")
@click.argument("port", type=click.IntRange(1, 65535), required=False)
def forward(cli: Cli, session: str, port: int | None) -> None:
    """Open a session's $ORCA_PORT, or another PORT of its node, on this machine's loopback.

    It prints the address, and keeps it open until Ctrl-C. The port here has the same number if
    that is free. For the node `local` there is nothing to keep open, so it returns at once.
    """
    with cli.open(ForwardClient, session).forward(session, port) as opened:
        cli.show(opened.as_reply(), opened.url)
        if not opened.is_direct:
            output.aside(
                f"forwarding to port {opened.remote_port} on {opened.node}; Ctrl-C ends it"
            )
            opened.wait()
