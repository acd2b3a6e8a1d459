"""`orca-ctl status`."""

from typing import Any

import click

from controller import config
from controller.cli import output
from controller.cli.common import Cli, command
from controller.fleet.survey import FleetStatus
from controller.state import last_seen, ledger
from node_agent.protocol.errors import USAGE, Exit, OrcaError
from node_agent.protocol.jobs import check_session
from node_agent.protocol.status import MAX_JOBS

_FINISHED_ON_ONE_NODE, _FINISHED_ON_EACH_OF_MANY = 20, 5
_TAIL_LINES = 10


@command(
    examples=[
        "orca-ctl status",
        "orca-ctl status --watch",
        "orca-ctl status -n gpu1,gpu2 --full",
        "orca-ctl status train --json",
        "orca-ctl status train --dismiss",
    ]
)
@click.argument("session", required=False)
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
@click.option("--dismiss", is_flag=True, help="Mark the failure of SESSION as seen.")
@click.option("--forget", is_flag=True, help="Stop asking an unconfigured node (-n NODE).")
@click.option("--local-project", metavar="DIR", help="Also read the ledger of this repository.")
def status(
    cli: Cli,
    session: str | None,
    watch: bool,
    interval: float,
    everything: bool,
    full: bool,
    dismiss: bool,
    forget: bool,
    local_project: str | None,
) -> int | None:
    """Show nodes, jobs and workers, with what needs you on top; or one SESSION in detail.

    Without -n it asks every node at once: those configured, and those on which you started work.
    """
    if forget:
        return _forget(cli)
    if session is not None:
        check_session(session, new=False)
    if dismiss and (session is None or watch):
        raise USAGE(
            "--dismiss needs a session, and no --watch", "orca-ctl status SESSION --dismiss"
        )
    _enrol(local_project)
    names = cli.node_names() or cli.fleet().nodes()
    fleet = cli.fleet(names or None)
    if not names and session is None:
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
        from controller.cli.tables.watch import watch as keep_showing

        keep_showing(cli, fleet, session, interval, **options)
        return None
    found = fleet.status(session, **options)
    for view in found.nodes if dismiss else []:
        if view.error and (view.jobs or view.status == "failed"):
            raise view.error
    return _show(cli, found, session)


def _enrol(local_project: str | None) -> None:
    """Register the repository's ledger, in case only the older dispatch scripts wrote to it."""
    if local_project is None:
        ledger.enrol_current()
    else:
        from controller import repository

        ledger.enrol(repository.require(local_project).common_dir)


def _show(cli: Cli, found: FleetStatus, session: str | None) -> int | None:
    if found.error and len(found.nodes) == 1 and not found.jobs:
        raise found.error
    if cli.json:
        error = {"error": _as_fields(found.error)} if found.error else {}
        output.json(found.as_reply() | error)
    elif session and not found.jobs:
        from controller.fleet.locate import not_found

        raise not_found(session, found)
    else:
        _draw(found, session)
    if found.error:
        output.failure(found.error)
    return found.exit_code()


def _draw(found: FleetStatus, session: str | None) -> None:
    from controller.cli.tables import layout, overview

    page = layout.Page()
    if session:
        from controller.cli.tables import detail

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
    config.entry(cli.node)
    last_seen.forget(cli.node)
    if cli.node in last_seen.fleet():
        raise USAGE(
            f"{cli.node} is still configured, or has workers in the ledger",
            "Remove it from remote_nodes in the config, and clean its workers up.",
        )
    cli.show({"node": cli.node, "forgotten": True}, f"status no longer asks {cli.node}")
    return Exit.OK
