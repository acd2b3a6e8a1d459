"""`collect` and `cleanup`."""

from collections.abc import Callable, Iterator
from textwrap import indent
from typing import Any, TypeVar

import click

from controller.cli import output, results
from controller.cli.common import Cli, command
from controller.client.delivery import DeliveryClient
from controller.tables.delivery import describe_cleanup, describe_verification, first_of
from controller.tables.layout import count
from controller.workers.collect import Collected
from node_agent.protocol.delivery import VERIFY_SECONDS
from node_agent.protocol.errors import Exit
from node_agent.protocol.sessions import only_name

R = TypeVar("R")


_local_project = click.option(
    "--local-project", metavar="DIR", help="The repository, if not the one it was spawned from."
)


@command(examples=["orca-ctl collect fix --verify", "orca-ctl collect fix 'docs-*'"])
@click.argument("sessions", nargs=-1, required=True)
@click.option(
    "--verify", is_flag=True, help="Run the spawn's --verify-cmds; exit 1 unless all pass."
)
@click.option(
    "--timeout",
    "timeout_seconds",
    type=click.FloatRange(0, min_open=True),
    default=VERIFY_SECONDS,
    metavar="SECONDS",
    show_default=True,
    help="The limit for each verify command.",
)
@_local_project
def collect(cli: Cli, sessions: tuple[str, ...], **options: Any) -> int:
    """Fetch workers' branches from their nodes, and show what they hold.

    Each arrives as node-NODE/BRANCH. Your own branches and files are not touched.
    """
    if (session := only_name(sessions)) is None:
        show = _printer(cli, _describe_collected)
        fleet = cli.fleet(cli.node_names())
        return results.finish(cli, fleet.collect(sessions, on_each=show, **options))
    done = cli.open(DeliveryClient, session).collect(session, **options)
    cli.show(done, "\n".join(_describe_collected(done)))
    if done.verified is not False and done.commits_ahead and not cli.json:
        output.aside(f"next: orca-ctl land {session}")
        output.aside(f"or by hand: {done.merge_command}; orca-ctl cleanup {session}")
    return done.exit_code()


@command(
    examples=[
        "orca-ctl cleanup 'docs-*' --dry-run",
        "orca-ctl cleanup fix",
        "orca-ctl cleanup fix --force-with-reason 'superseded by fix2'",
    ]
)
@click.argument("sessions", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@click.option("--force-with-reason", metavar="TEXT", help="Even if unfinished. It is recorded.")
@click.option(
    "--discard-ignored", is_flag=True, help="Delete ignored files now, such as node_modules."
)
@_local_project
def cleanup(cli: Cli, sessions: tuple[str, ...], **options: Any) -> int:
    """Stop finished workers, and remove their worktrees, branches and ledger entries.

    Commits and edits that exist nowhere else are first fetched here, under refs/orca/rescue/.
    Ignored files and nested repositories stay on the node for 14 days. It is safe to repeat.
    """
    if (session := only_name(sessions)) is None:
        show = _printer(cli, describe_cleanup)
        fleet = cli.fleet(cli.node_names())
        return results.finish(cli, fleet.cleanup(sessions, on_each=show, **options))
    done = cli.open(DeliveryClient, session).cleanup(session, **options)
    cli.show(done, "\n".join(describe_cleanup(done)))
    return Exit.OK


def _printer(cli: Cli, describe: Callable[[R], Iterator[str]]) -> Callable[[R], None] | None:
    """Return a function that prints one worker's reply, or None under `--json`."""
    return None if cli.json else lambda reply: output.text("\n".join(describe(reply)))


def _describe_collected(done: Collected) -> Iterator[str]:
    if done.commits_ahead:
        again = "" if done.changed else " (nothing new)"
        yield f"{done.remote_branch}: {count(done.commits_ahead, 'commit')}{again}"
        commits = [f"{commit.sha[:10]} {commit.subject}" for commit in done.commits]
        yield from first_of(commits, done.commits_ahead)
        yield indent(done.diffstat, " ")
    else:
        yield f"{done.remote_branch}: nothing is committed"
    if done.dirty_files:
        yield f"{count(done.dirty_files, 'uncommitted file')}, still in {done.worktree}:"
        yield from first_of(done.uncommitted, done.dirty_files)
    yield from map(describe_verification, done.verification)
    if done.verified and done.tip:
        yield f"verified {done.tip[:10]}"
    yield from (f"warning: {warning}" for warning in done.warnings)
