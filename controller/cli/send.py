"""`orca-ctl send`."""

import click

from controller.cli.common import Cli, command
from controller.client.agents import AgentClient
from node_agent.protocol.agents import Sent
from node_agent.system import tasks


@command(
    examples=[
        'orca-ctl send fix "Also cover the empty file."',
        "orca-ctl send fix - < review.md",
        "orca-ctl send fix --keys Down Enter    # choose a dialog's second answer",
        "orca-ctl send fix --keys Escape        # decline, or interrupt the turn",
    ]
)
@click.argument("session")
@click.argument("text", nargs=-1, required=True, metavar="TEXT|-")
@click.option("--keys", is_flag=True, help="Press these keys instead, to answer a dialog.")
def send(cli: Cli, session: str, text: tuple[str, ...], keys: bool) -> None:
    """Give a worker another message. `-` reads it from standard input.

    It is never typed twice, nor into a dialog. A worker that had reported `done` takes its slot
    again (exit 4 if there is none), and has to report anew.
    """
    message = tasks.given(None, "-") if text == ("-",) and not keys else " ".join(text)
    node = cli.open(AgentClient, session)
    if keys:
        sent = node.send_keys(session, message.split())
        cli.show(sent, _outcome(sent, f"pressed {message} in {session}"))
    else:
        sent = node.send(session, message)
        cli.show(sent, _outcome(sent, f"sent to {session}, {_confirmation(sent)}"))
    if sent.confirmed or (keys and sent.agent.activity == "working"):
        cli.suggest("wait", session, "-n", node.name)
    else:
        cli.suggest("logs", session, "--screen", "-n", node.name)


def _confirmation(sent: Sent) -> str:
    if sent.confirmed:
        return "which confirmed it"
    if sent.agent.activity == "unknown":
        return "not confirmed: its backend has no hooks"
    return "not confirmed yet: a busy agent may hold it until its present step ends"


def _outcome(sent: Sent, done: str) -> str:
    again = " (by an earlier try; nothing was typed now)" if sent.repeated else ""
    asks = f": {sent.agent.question}" if sent.agent.question else ""
    known = sent.agent.activity != "unknown"
    return f"{done}{again}" + (f"\nactivity: {sent.agent.activity}{asks}" if known else "")
