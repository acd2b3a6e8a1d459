"""`orca-ctl probe`."""

import click

from controller.cli import output
from controller.cli.common import Cli, command
from controller.client.workers import WorkerClient
from node_agent.protocol.dispatch import ProbeReport, ProviderRoom


@command(
    examples=[
        "orca-ctl probe -n gpu1",
        "orca-ctl probe -n gpu1 --worker-backend claude-code --api-provider team --json",
    ]
)
@click.option("--worker-backend", metavar="X", help="Also check that this backend could start.")
@click.option("--api-provider", metavar="P", help="Also check this provider's leases and quota.")
@click.option("--local-project", metavar="DIR", help="The repository, if not the current one.")
def probe(
    cli: Cli, worker_backend: str | None, api_provider: str | None, local_project: str | None
) -> int:
    """Check whether a node can take a worker now. Nothing changes but a git fetch.

    It exits as a spawn would: 3 if something must be fixed, 4 if the node is full, 65 if down.
    """
    report = cli.open(WorkerClient).probe(
        backend=worker_backend, api_provider=api_provider, local_project=local_project
    )
    cli.show(report, as_text(report))
    for gap in report.gaps:
        output.failure(gap.as_error())
    return report.exit_code()


def as_text(report: ProbeReport) -> str:
    rows = [("build", report.build)]
    if report.clock_skew_seconds is not None:
        rows.append(("clock", f"{report.clock_skew_seconds + 0:+g} s from the PM's"))
    rows += [(name, path or "missing") for name, path in report.tools.items()]
    if report.backends:
        installed = ", ".join(name for name, path in report.backends.items() if path)
        rows.append(("agents", installed or "none installed: only jobs and custom workers"))
    rows.append(("clone", report.root))
    if report.base_sha:
        rows.append(("base", f"{report.base_branch} at {report.base_sha[:12]}"))
    if report.active_sessions is not None and (limits := report.limits):
        cores, by_hand = report.cpu_count, report.hand_started_sessions
        least_memory, cap = limits.min_free_memory_percent, limits.active_session_cap
        rows += [
            ("load", f"{report.load_15m:g} on {cores} cores (at most {limits.load_threshold:g})"),
            ("memory", f"{report.free_memory_percent:g}% free (at least {least_memory:g}%)"),
            ("disk", f"{report.free_disk_gb:g} GB free (at least {limits.min_free_disk_gb:g})"),
            ("sessions", f"{report.active_sessions} of {cap} ({by_hand} started by hand)"),
        ]
    rows += [("leases", _room(room)) for room in report.providers]
    lines = [f"  {name:<9} {value}" for name, value in rows if value]
    return "\n".join([f"{report.node}: {report.status.replace('_', ' ')}", *lines])


def _room(room: ProviderRoom) -> str:
    quota = "" if room.remaining_percent is None else f", {room.remaining_percent:g}% of quota left"
    refusal = f" [{room.refusal.code}]" if room.refusal else ""
    held = f"{room.held} of {room.limit} held" if room.limit else f"{room.held} held, no limit"
    return f"{room.provider}: {held}{quota}{refusal}"
