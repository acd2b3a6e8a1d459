"""`orca-ctl answer`."""

import click

from controller.cli.common import Cli, command
from controller.client.agents import AgentClient
from node_agent.protocol.answers import Answered
from node_agent.system import tasks


@command(
    examples=[
        "orca-ctl answer fix yes",
        "orca-ctl answer fix 2 --question 5f3a9c01",
        'orca-ctl answer fix "Use the staging database."',
    ]
)
@click.argument("session")
@click.argument("words", nargs=-1, required=True, metavar="yes|no|NUMBER|TEXT")
@click.option(
    "--question",
    "question_id",
    metavar="ID",
    help="Answer only if the question with this id, from status or wait, is still open.",
)
def answer(cli: Cli, session: str, words: tuple[str, ...], question_id: str | None) -> None:
    """Answer the question that a worker has asked, in a dialog or at the end of its message.

    `yes` allows a request this once. TEXT declines a request and says what to do instead, or
    answers a question in your own words. `-` reads it from standard input.
    """
    text = tasks.given(None, "-") if words == ("-",) else " ".join(words)
    node = cli.open(AgentClient, session)
    answered = node.answer(session, text, question_id=question_id)
    cli.show(answered, _describe(answered))
    next_id = answered.agent.question_id
    if not answered.confirmed:
        cli.suggest("logs", session, "--screen", "-n", node.name)
    elif next_id:
        cli.suggest("answer", session, "-n", node.name, "ANSWER", "--question", next_id)
    else:
        cli.suggest("wait", session, "-n", node.name)


def _describe(answered: Answered) -> str:
    again = " (by an earlier try; nothing was typed now)" if answered.repeated else ""
    verb = "answered" if answered.confirmed else "typed an answer, not yet confirmed, for"
    lines = [f"{verb} {answered.session}{again}", f"question: {answered.question}"]
    if answered.chosen:
        lines.append(f"chose: {'; '.join(answered.chosen)}")
    if answered.text:
        lines.append(f"said: {answered.text[:200]}{'…' * (len(answered.text) > 200)}")
    if answered.agent.question_id not in (None, answered.question_id):
        lines.append(f"now asks: {answered.agent.question}")
    return "\n  ".join(lines)
