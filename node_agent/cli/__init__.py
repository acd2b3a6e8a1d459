"""`orca-node`: a command line on the node for the handlers that a controller calls."""

import signal
import sys
from collections.abc import Sequence

import click

from node_agent.cli import show
from node_agent.cli.verbs import root
from node_agent.protocol.errors import USAGE
from node_agent.queue import process as queue_process
from node_agent.system import failures
from node_agent.system.store import locks
from node_agent.system.store.text import printable


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        # Exit by raising, so that a call in progress can undo what it has done.
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    locks.report_waits_to(lambda line: click.echo(printable(line), err=True))
    queue_process.revive()
    try:
        sys.exit(root.main(words, "orca-node", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        sys.exit(USAGE.exit_code)
    except click.ClickException as error:
        failure = USAGE(error.format_message(), "See `orca-node --help`.")
    except Exception as error:
        failure = failures.explain(error)
    click.echo(failures.as_text(failure), err=True)
    if "--json" in (words[: words.index("--")] if "--" in words else words):
        show.json({"error": failures.as_fields(failure)})
    sys.exit(failure.exit_code)
