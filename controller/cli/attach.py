"""`orca-ctl attach`."""

import os
import sys

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.client.agents import AgentClient
from node_agent.protocol.errors import USAGE


@command(examples=["orca-ctl attach fix", "orca-ctl attach fix --json    # only print the command"])
@click.argument("session")
def attach(cli: Cli, session: str) -> None:
    """Open a job's terminal. Leave it running with Ctrl-b d."""
    argv = cli.open(AgentClient, session).attach_command(session)
    if cli.json:
        cli.show({"argv": argv}, "")
        return
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise USAGE("attach needs a terminal", f"Without one: orca-ctl logs {session} --screen")
    argv, env = for_this_terminal(argv)
    cli.clients.close()
    os.execvpe(argv[0], argv, env)


def for_this_terminal(argv: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return an attach command and its environment, allowing for a tmux that we are inside."""
    env = dict(os.environ)
    own_server = env.pop("TMUX", "").rsplit(",", 2)[0]
    if own_server and own_server in argv:
        # Attaching would show the server inside itself.
        argv[argv.index("attach-session")] = "switch-client"
        env = dict(os.environ)
    elif own_server:
        output.aside("This is tmux inside tmux: leave with Ctrl-b Ctrl-b d.")
    return argv, env
