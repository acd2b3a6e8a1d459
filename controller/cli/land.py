"""`land`."""

from typing import Any

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.tables.delivery import describe_landing
from node_agent.protocol.landing import Landing, LandOptions
from node_agent.system import option_flags


@command(
    examples=[
        "orca-ctl land fix",
        "orca-ctl land fix 'docs-*' --into release --squash",
        "orca-ctl land fix --fix    # if it does not land, send the reason back to its agent",
    ]
)
@click.argument("sessions", nargs=-1, required=True)
@option_flags.of(LandOptions)
def land(cli: Cli, sessions: tuple[str, ...], **options: Any) -> int:
    """Merge finished workers into your branch, oldest first, and clean them up.

    The branch moves only once the worker's verify commands have passed on the merged commit.
    A worker that conflicts or fails is kept, the rest go on, and the exit code is 1. Your
    uncommitted files are never overwritten, and nothing is pushed. It is safe to repeat.
    """

    def show(landing: Landing) -> None:
        if not cli.json:
            output.text("\n".join(describe_landing(landing)))

    fleet = cli.fleet(cli.node_names())
    done = fleet.land(sessions, on_each=show, **option_flags.given(options))
    kept = [worker.session for worker in done.workers if worker.state == "kept"]
    summary = f"{len(kept)} of {len(done.workers)} did not land: {', '.join(kept)}"
    cli.show(done, summary if kept and len(done.workers) > 1 else "")
    return done.exit_code
