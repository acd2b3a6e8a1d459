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
    again (exit 4 if there is none), and has to report again.
    """
    message = tasks.given(None, "-") if text == ("-",) and not keys else " ".join(text)
    node = cli.open(AgentClient, session)
    if keys:
        sent = node.send_keys(session, message.split())
        cli.show(sent, _outcome(sent, f"pressed {message} in {session}", _effect_of_keys(sent)))
    else:
        sent = node.send(session, message)
        cli.show(sent, _outcome(sent, _confirmation(sent, session)))
    if sent.confirmed or (keys and sent.agent.activity == "working"):
        cli.suggest("wait", session, "-n", node.name)
    else:
        cli.suggest("logs", session, "--screen", "-n", node.name)


def _confirmation(sent: Sent, session: str) -> str:
    if sent.confirmed:
        return f"sent to {session}, which confirmed it"
    typed = f"typed into {session}, not confirmed"
    if sent.agent.activity == "unknown":
        return f"{typed}: its backend has no hooks"
    if sent.agent.activity == "working":
        return f"{typed} yet: a busy agent may hold it until its present step ends"
    return f"{typed}: it has not started on it, and the text may still be in its input box"


def _effect_of_keys(sent: Sent) -> str:
    if sent.question:
        return f"{'answered' if sent.answered else 'still open'}: {sent.question}"
    if sent.agent.activity == "unknown":
        return "no question was seen to be open, but its backend does not report them all"
    return "no question was open"


def _outcome(sent: Sent, done: str, *details: str) -> str:
    again = " (by an earlier try; nothing was typed now)" if sent.repeated else ""
    lines = [f"{done}{again}", *details]
    if sent.agent.activity != "unknown":
        asks = f": {sent.agent.question}" if sent.agent.question else ""
        lines.append(f"activity: {sent.agent.activity}{asks}")
    return "\n".join(lines)
