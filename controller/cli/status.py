"""status."""

import click

from controller.cli.common import Cli, command
from controller.client.jobs import JobClient


@command(examples=["orca-ctl status", "orca-ctl status train -n gpu1"])
@click.argument("session", required=False)
def status(cli: Cli, session: str | None) -> None:
    """Show nodes, jobs and workers."""
    reply = cli.open(JobClient, session).status(session, detail="full" if session else "compact")
    rows = [f"{job.session}  {job.state}  {job.latest_line or ''}" for job in reply.jobs]
    cli.show({"nodes": [reply.machine], "jobs": reply.jobs}, "\n".join(rows))
