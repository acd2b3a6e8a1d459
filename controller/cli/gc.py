"""gc."""

import click

from controller.cli.common import Cli, command
from controller.client.gc import GcClient
from node_agent.protocol.delivery import KEPT_DAYS
from node_agent.protocol.gc import DEFAULT_DAYS


@command(examples=["orca-ctl gc -n gpu1", "orca-ctl gc -n gpu1 --older-than 7 --execute"])
@click.option("--execute", is_flag=True, help="Remove it. Without this, nothing changes.")
@click.option(
    "--older-than",
    type=click.FloatRange(0),
    metavar="DAYS",
    help=f"The age of jobs (default {DEFAULT_DAYS}) and of kept files (default {KEPT_DAYS}).",
)
def gc(cli: Cli, execute: bool, older_than: float | None) -> None:
    """Show, or clear away, old job records and default logs, backups and unused builds.

    It also removes the files that cleanups kept and, in a repository, the rescue refs whose commits
    you have merged. A log that you named with --log is never removed, nor a worker that is not
    cleaned up.
    """
    node = cli.open(GcClient)
    reply = node.gc(execute=execute, older_than_days=older_than)
    lines = [f"{item.kind:<8} {item.path}" for item in reply.items]
    if reply.count > len(reply.items):
        lines.append(f"and {reply.count - len(reply.items):,} more")
    lines += [f"skipped  {left.path}: {left.reason}" for left in reply.skipped]
    outcome = f"{'removed' if execute else 'would remove'} {reply.count:,}"
    if reply.skipped:
        outcome += f", skipped {len(reply.skipped):,}, which their owner must remove by hand"
    lines.append(f"{node.name}: {outcome if lines else 'nothing to remove'}")
    cli.show(reply, "\n".join(lines))
    if reply.count and not execute:
        age = [] if older_than is None else ["--older-than", f"{older_than:g}"]
        cli.suggest("gc", "-n", node.name, *age, "--execute")
