"""`orca-ctl events`."""

import os
import select
import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime

import click
import msgspec

from controller.cli import output
from controller.cli.common import Cli, command
from controller.fleet.cursors import NOW
from controller.fleet.events import EventStream
from node_agent.protocol.errors import USAGE
from node_agent.protocol.events import FleetEvent

_SESSION_WIDTH, _KIND_WIDTH = 16, 10
_READER_CHECK_SECONDS = 0.5


@command(
    examples=[
        "orca-ctl events",
        "orca-ctl events --follow --since now",
        'orca-ctl events --json --since "$(tail -1 seen.ndjson | jq -r .cursor)"',
        """orca-ctl events --exec 'notify-send -- "$ORCA_EVENT_SUMMARY"'""",
    ]
)
@click.option("--since", metavar="CURSOR", help="Only what came after this cursor, or `now`.")
@click.option("--follow", "-f", is_flag=True, help="Go on until interrupted, reconnecting.")
@click.option(
    "--exec",
    "to_run",
    metavar="CMD",
    help="Run CMD for each event that needs you. Without --since, it follows from now.",
)
def events(cli: Cli, since: str | None, follow: bool, to_run: str | None) -> int:
    """Show what has happened on every node, one event to a line. --json gives NDJSON.

    CMD gets the event as JSON on its input, and as one line in $ORCA_EVENT_SUMMARY.
    """
    if to_run is not None and not to_run.strip():
        raise USAGE("the command of --exec is empty")
    if to_run and since is None:
        since, follow = NOW, True
    fleet = cli.fleet(cli.node_names())
    nodes = fleet.nodes()
    if not nodes:
        raise USAGE("no node is configured", "Run: orca-ctl provision -n HOST")
    node_width, heard = max(map(len, nodes)), set()
    with fleet.events(since, follow=follow) as stream:
        handled = stream.cursor
        try:
            for event in _while_read(stream) if follow else stream:
                # From `now`, the first `node_up` tells that the past has been left behind.
                is_greeting = event.kind == "node_up" and event.node not in heard
                heard.add(event.node)
                if since == NOW or not is_greeting:
                    _show(cli, event, node_width)
                if to_run and event.notable and event.needs_you:
                    _run(to_run, event)
                handled = event.cursor
        except KeyboardInterrupt:
            # Not the stream's cursor, which is past an event whose command was cut short.
            _suggest_resuming(cli, handled)
            raise
    _suggest_resuming(cli, stream.cursor)
    if len(stream.errors) == len(nodes):
        output.failure(error := stream.errors[nodes[0]])
        return error.exit_code
    return 0


def _while_read(stream: EventStream) -> Iterator[FleetEvent]:
    """Follow the stream until stdout's reader has gone, so that `| grep -m1` ends the pipeline."""
    stdout, is_gone = select.poll(), select.POLLERR | select.POLLHUP
    stdout.register(1, is_gone)
    while not stream.is_closed:
        if event := stream.get(_READER_CHECK_SECONDS):
            yield event
        elif any(flags & is_gone for _, flags in stdout.poll(0)):
            raise BrokenPipeError


def _suggest_resuming(cli: Cli, cursor: str) -> None:
    cli.suggest("events", *(["-n", cli.node] if cli.node else []), "--since", cursor)


def _show(cli: Cli, event: FleetEvent, node_width: int) -> None:
    if cli.json:
        # One line even on a terminal. An event holds no control character.
        output.raw(msgspec.json.encode(event) + b"\n")
        return
    local = datetime.fromisoformat(event.time.replace("Z", "+00:00")).astimezone()
    columns = [
        f"{local:%Y-%m-%d %H:%M:%S}",
        event.node.ljust(node_width),
        (event.session or "-").ljust(_SESSION_WIDTH),
        event.kind.ljust(_KIND_WIDTH),
        event.message,
    ]
    output.text("  ".join(columns).rstrip())


def _run(line: str, event: FleetEvent) -> None:
    """Run the user's command line. Its output goes to stderr, so that stdout has only events."""
    ended = subprocess.run(
        line,
        shell=True,
        input=msgspec.json.encode(event) + b"\n",
        stdout=sys.stderr,
        env=os.environ | event.variables(),
    )
    if ended.returncode:
        output.note(f"warning: the command of --exec exited {ended.returncode} for {event.session}")
