"""`land`."""

from collections.abc import Iterator
from textwrap import indent
from typing import Any

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.cli.delivery import describe_verification
from node_agent.protocol.delivery import KEPT_DAYS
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
            output.text("\n".join(_describe(landing)))

    fleet = cli.fleet(cli.node_names())
    done = fleet.land(sessions, on_each=show, **option_flags.given(options))
    kept = [worker.session for worker in done.workers if worker.state == "kept"]
    summary = f"{len(kept)} of {len(done.workers)} did not land: {', '.join(kept)}"
    cli.show(done, summary if kept and len(done.workers) > 1 else "")
    return done.exit_code


def _describe(landing: Landing) -> Iterator[str]:
    name, problem, cleanup = landing.session, landing.problem, landing.cleanup
    if landing.state == "kept":
        assert problem is not None
        yield f"{name} did not land: {problem.message} [{problem.code}]"
    elif landing.state == "landed":
        checked = "verified" if landing.verified else "NOT VERIFIED: it has no verify command"
        yield f"{name} landed in {landing.into} as {(landing.commit or '')[:10]}, {checked}"
    else:
        yield f"{name} is already merged into {landing.into}"
    yield from (indent(describe_verification(result), "  ") for result in landing.verification)
    warnings = landing.warnings
    if cleanup and cleanup.state == "cleaned":
        warnings = list(dict.fromkeys([*warnings, *cleanup.warnings]))
        yield "  cleaned up"
        yield from (f"  rescued {ref.holds}: {ref.ref}" for ref in cleanup.rescue_refs)
        if cleanup.kept_directory:
            place = f"{cleanup.node}:{cleanup.kept_directory}"
            yield f"  files that git does not hold stay for {KEPT_DAYS} days in {place}"
    yield from (f"  warning: {warning}" for warning in warnings)
    if problem and landing.state != "kept":
        yield f"  not finished: {problem.message} [{problem.code}]"
    if landing.fix_sent:
        yield "  sent back to its agent"
    if problem and problem.hint:
        yield f"  {'next' if landing.fix_sent else 'hint'}: {problem.hint}"
