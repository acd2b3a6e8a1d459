"""`collect` and `cleanup`."""

from collections.abc import Callable, Iterator, Sequence
from textwrap import indent
from typing import Any, TypeVar

import click

from controller.cli import output, results
from controller.cli.common import Cli, command
from controller.client.delivery import DeliveryClient
from controller.workers.collect import Collected
from node_agent.protocol.delivery import KEPT_DAYS, VERIFY_SECONDS, Cleanup, Verification
from node_agent.protocol.errors import Exit
from node_agent.protocol.sessions import only_name

R = TypeVar("R")

_SHOWN_NAMES = 20
_SHOWN_OUTPUT_LINES = 30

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
        show = _printer(cli, _describe_cleanup)
        fleet = cli.fleet(cli.node_names())
        return results.finish(cli, fleet.cleanup(sessions, on_each=show, **options))
    done = cli.open(DeliveryClient, session).cleanup(session, **options)
    cli.show(done, "\n".join(_describe_cleanup(done)))
    return Exit.OK


def _printer(cli: Cli, describe: Callable[[R], Iterator[str]]) -> Callable[[R], None] | None:
    """Return a function that prints one worker's reply, or None under `--json`."""
    return None if cli.json else lambda reply: output.text("\n".join(describe(reply)))


def _describe_collected(done: Collected) -> Iterator[str]:
    if done.commits_ahead:
        again = "" if done.changed else " (nothing new)"
        yield f"{done.remote_branch}: {_counted(done.commits_ahead, 'commit')}{again}"
        commits = [f"{commit.sha[:10]} {commit.subject}" for commit in done.commits]
        yield from _listed(commits, done.commits_ahead)
        yield indent(done.diffstat, " ")
    else:
        yield f"{done.remote_branch}: nothing is committed"
    if done.dirty_files:
        yield f"{_counted(done.dirty_files, 'uncommitted file')}, still in {done.worktree}:"
        yield from _listed(done.uncommitted, done.dirty_files)
    yield from map(describe_verification, done.verification)
    if done.verified and done.tip:
        yield f"verified {done.tip[:10]}"
    yield from (f"warning: {warning}" for warning in done.warnings)


def describe_verification(result: Verification) -> str:
    if result.exit_code == 0:
        return f"passed ({result.seconds:g} s): {result.command}"
    how = "timed out" if result.timed_out else f"exit code {result.exit_code}"
    tail = result.output.splitlines()[-_SHOWN_OUTPUT_LINES:]
    return "\n  ".join([f"FAILED ({how}, {result.seconds:g} s): {result.command}", *tail])


def _describe_cleanup(done: Cleanup) -> Iterator[str]:
    def did(past: str, verb: str) -> str:
        return f"  would {verb}" if done.state == "planned" else f"  {past}"

    headline = {
        "planned": "can be cleaned up",
        "already_cleaned": "was cleaned up before",
        "dropped": "is forgotten",
    }
    name = f"{done.session} on {done.node}"
    yield f"{name} {headline.get(done.state, 'is cleaned up')}: {done.because}"
    if done.was_running:
        yield f"{did('stopped', 'stop')} its job"
    for rescued in done.rescue_refs:
        yield f"{did('rescued', 'rescue')} {rescued.holds}: {rescued.ref}"
    if done.removed_ref:
        yield f"  removed {done.removed_ref}, whose work is merged"
    if done.unmerged_ref:
        yield f"  its commits are not merged, and stay here as {done.unmerged_ref}"
    if done.discarded_ignored:
        yield f"{did('discarded', 'discard')} its ignored files"
    if done.kept_directory:
        term = "until you delete it" if done.kept_whole else f"for {KEPT_DAYS} days"
        yield f"{did('kept', 'keep')} {term} in {done.node}:{done.kept_directory}"
        yield from (f"  {line}" for line in _listed(done.kept, done.kept_count))
    if done.kept_whole:
        yield f"  left the branch {done.remote_branch} on {done.node}"
    elif done.worktree:
        yield f"{did('removed', 'remove')} {done.worktree} and the branch {done.remote_branch}"
    else:
        yield f"{did('dropped', 'drop')} its ledger entry"
    yield from (f"warning: {warning}" for warning in done.warnings)


def _listed(lines: Sequence[str], count: int) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_SHOWN_NAMES])
    if count > _SHOWN_NAMES:
        yield f"  ... and {count - _SHOWN_NAMES} more"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
