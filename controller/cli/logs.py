"""`orca-ctl logs`."""

import sys

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.cli.live_line import LiveLine
from controller.client.files import FileClient
from node_agent.protocol.errors import USAGE
from node_agent.protocol.logs import DEFAULT_LINES, MAX_LINES, LogEvent, LogLines


@command(
    examples=[
        "orca-ctl logs train --tail 200",
        "orca-ctl logs train --follow",
        "orca-ctl logs train --errors",
        "orca-ctl logs fix-auth --screen",
    ]
)
@click.argument("session")
@click.option(
    "--tail",
    type=click.IntRange(0, MAX_LINES),
    default=DEFAULT_LINES,
    metavar="N",
    show_default=True,
    help="How many lines, or errors, to show.",
)
@click.option("--follow", "-f", is_flag=True, help="Follow until the job ends, reconnecting.")
@click.option("--errors", is_flag=True, help="Only warnings and errors.")
@click.option("--screen", is_flag=True, help="What the job's terminal shows now.")
def logs(cli: Cli, session: str, tail: int, follow: bool, errors: bool, screen: bool) -> None:
    """Show a job's output, free of control codes and with progress bars at their latest state."""
    if screen and (follow or errors):
        raise USAGE(
            "--screen cannot be combined with --follow or --errors",
            "To watch a terminal, use `orca-ctl attach`.",
        )
    if follow and not cli.json:
        _follow(cli, session, tail, errors)
        return
    node = cli.open(FileClient, session)
    if follow:
        # --json prints only one object, so wait for the job to end and then print its last lines.
        node.follow(session, lambda _: None, lines=0)
    if errors:
        _show_errors(cli, node, session, tail)
        return
    reply = node.screen(session) if screen else node.logs(session, lines=tail)
    cli.show(reply, "\n".join(reply.lines))
    if reply.truncated and not cli.json:
        output.aside(f"earlier lines: raise --tail, or read or grep {reply.log_path}")


def _show_errors(cli: Cli, node: FileClient, session: str, limit: int) -> None:
    reply = node.log_errors(session, limit=limit)
    cli.show(reply, "\n".join(map(_event_line, reply.events)))
    if reply.truncated and not cli.json:
        output.aside(f"earlier ones: raise --tail, or grep {reply.log_path}")
    elif not reply.events and not cli.json:
        output.aside("no warnings or errors")


def _event_line(event: LogEvent) -> str:
    repeats = f" [repeated {event.repeat} times]" if event.repeat > 1 else ""
    return f"{event.ts} {event.level:7} {event.msg}{repeats}".lstrip()


def _follow(cli: Cli, session: str, tail: int, only_errors: bool) -> None:
    bar = LiveLine(sys.stdout)

    def show(update: LogLines) -> None:
        bar.clear()
        if update.lines:
            output.text("\n".join(update.lines))
        if update.unfinished:
            bar.draw(update.unfinished)

    def note(line: str) -> None:
        bar.clear()
        output.note(line)

    node = cli.open(FileClient, session, notify=note)
    try:
        end = node.follow(session, show, lines=tail, only_errors=only_errors)
    finally:
        bar.clear()
    exit_code = "" if end.exit_code is None else f" (exit code {end.exit_code})"
    output.aside(f"{session}: {end.state}{exit_code}")
