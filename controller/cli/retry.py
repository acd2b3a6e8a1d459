"""`orca-ctl retry`."""

import click

from controller.cli.common import Cli, command
from controller.cli.tables import queue
from controller.client.jobs import JobClient
from node_agent.system import option_flags


@command(examples=["orca-ctl retry train", "orca-ctl retry sw --env HF_TOKEN=$HF_TOKEN"])
@click.argument("session")
@click.option(
    "--env",
    multiple=True,
    metavar="K=V",
    callback=option_flags.parse_variables,
    help="Give a value of the job's --env again, since those are not kept. Can be repeated.",
)
def retry(cli: Cli, session: str, env: dict[str, str]) -> None:
    """Queue an ended job again, or a sweep's failed and stopped points.

    Earlier attempts keep their logs. It also resumes a paused sweep, and releases what comes
    --after the job once that succeeds.
    """
    reply = cli.open(JobClient, session).retry(session, env=env)
    verb = "had been queued again already" if reply.repeated else "queued again"
    cli.show(reply, queue.receipt(reply.job, verb))
    cli.suggest("wait", reply.job.session, "-n", reply.job.node)
