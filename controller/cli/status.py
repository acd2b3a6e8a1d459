"""`orca-ctl status`."""

from typing import Any

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.fleet.survey import FleetStatus
from node_agent.protocol.errors import USAGE, Exit, OrcaError
from node_agent.protocol.sessions import only_name
from node_agent.protocol.status import MAX_JOBS

_FINISHED_ON_ONE_NODE, _FINISHED_ON_EACH_OF_MANY = 20, 5
_TAIL_LINES = 10


@command(
    examples=[
        "orca-ctl status",
        "orca-ctl status --watch",
        "orca-ctl status -n gpu1,gpu2 --full",
        "orca-ctl status train --json",
        "orca-ctl status 'sw-*' --metric val_loss",
        "orca-ctl status 'sweep-*' --dismiss",
    ]
)
@click.argument("sessions", nargs=-1)
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
@click.option(
    "--interval",
    type=click.FloatRange(0.2, 3600),
    default=2,
    metavar="SECONDS",
    help="How often --watch asks.  [default: 2]",
)
@click.option("--all", "everything", is_flag=True, help="List older jobs too.")
@click.option("--full", is_flag=True, help="Also look at each worker's dirty files and its PR.")
@click.option("--metric", metavar="NAME", help="Sort SESSIONS by the last NAME in their logs.")
@click.option("--dismiss", is_flag=True, help="Mark the failures of SESSIONS as seen.")
@click.option("--forget", is_flag=True, help="Stop asking an unconfigured node (-n NODE).")
@click.option("--local-project", metavar="DIR", help="Also read the ledger of this repository.")
def status(
    cli: Cli,
    sessions: tuple[str, ...],
    watch: bool,
    interval: float,
    everything: bool,
    full: bool,
    metric: str | None,
    dismiss: bool,
    forget: bool,
    local_project: str | None,
) -> int | None:
    """Show nodes, jobs and workers, with what needs you on top.

    SESSIONS are names, job ids or quoted globs. One name is shown in detail.
    Without -n it asks every node at once: those configured, and those on which you started work.
    """
    if forget:
        return _forget(cli)
    if metric is not None:
        if watch or dismiss:
            raise USAGE("--metric goes with neither --watch nor --dismiss")
        return _compare(cli, sessions, metric)
    session = only_name(sessions)
    if dismiss and (watch or not sessions):
        raise USAGE(
            "--dismiss needs a session, and no --watch", "orca-ctl status SESSION --dismiss"
        )
    fleet = cli.fleet(cli.node_names())
    fleet.adopt_ledger(local_project)
    names = fleet.nodes()
    fleet = cli.fleet(names or None)  # So that the nodes are not looked up again.
    if not names and not sessions:
        cli.show(FleetStatus([]).as_reply(), "There are no nodes yet.")
        cli.suggest("provision", "-n", "HOST")
        return None
    is_brief = len(names) > 1 and not cli.json
    finished = _FINISHED_ON_EACH_OF_MANY if is_brief else _FINISHED_ON_ONE_NODE
    options: dict[str, Any] = {
        "finished_limit": MAX_JOBS if everything else finished,
        "detail": "full" if full or session else "compact",
        "log_tail_lines": _TAIL_LINES if session else 0,
        "dismiss": dismiss,
    }
    if watch and names:
        from controller.cli.watch import watch as keep_showing

        keep_showing(cli, fleet, sessions, interval, **options)
        return None
    return _show(cli, fleet.status(sessions, **options), session)


def _compare(cli: Cli, sessions: tuple[str, ...], metric: str) -> int:
    from controller.cli import results
    from controller.cli.page import TerminalPage
    from controller.tables import metrics

    found, page = cli.fleet(cli.node_names()).metric(sessions, metric), TerminalPage()
    if found.scores:
        metrics.draw(page, found)
    cli.show(found, page.text())
    results.note_failures(found.failures)
    return found.exit_code()


def _show(cli: Cli, found: FleetStatus, session: str | None) -> int | None:
    if found.error and len(found.nodes) == 1 and not found.jobs:
        raise found.error
    if cli.json:
        error = {"error": _as_fields(found.error)} if found.error else {}
        output.json(found.as_reply() | error)
    elif session and not found.jobs:
        from controller.fleet.locate import not_found

        raise not_found(session, found)
    elif found.jobs or not found.unmatched:
        _draw(found, session)
    for word in found.unmatched:
        from controller.fleet.locate import not_found

        output.failure(not_found(word, found))
    if found.error:
        output.failure(found.error)
    return found.exit_code()


def _draw(found: FleetStatus, session: str | None) -> None:
    from controller.cli.page import TerminalPage
    from controller.tables import overview

    page = TerminalPage()
    if session:
        from controller.tables import detail

        detail.draw(page, found)
    else:
        overview.draw(page, found)
    page.show()


def _as_fields(error: OrcaError) -> dict[str, object]:
    from node_agent.system import failures

    return failures.as_fields(error)


def _forget(cli: Cli) -> int:
    if cli.node is None:
        raise USAGE("--forget needs a node", "orca-ctl status --forget -n NODE")
    cli.fleet().forget(cli.node)
    cli.show({"node": cli.node, "forgotten": True}, f"status no longer asks {cli.node}")
    return Exit.OK
