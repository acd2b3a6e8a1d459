"""`orca-ctl retry`."""

import click

from controller.cli import results
from controller.cli.common import Cli, command
from controller.client.jobs import JobClient
from controller.tables import queue
from node_agent.protocol.errors import Exit
from node_agent.protocol.sessions import only_name
from node_agent.system import option_flags


@command(examples=["orca-ctl retry train 'eval-*'", "orca-ctl retry sw --env HF_TOKEN=$HF_TOKEN"])
@click.argument("sessions", nargs=-1, required=True)
@click.option(
    "--env",
    multiple=True,
    metavar="K=V",
    callback=option_flags.parse_variables,
    help="Give a value of the job's --env again, since those are not kept. Can be repeated.",
)
def retry(cli: Cli, sessions: tuple[str, ...], env: dict[str, str]) -> int:
    """Queue ended jobs again; of a sweep or a glob, only the failed and stopped ones.

    Earlier attempts keep their logs. It also resumes a paused sweep, and releases what comes
    --after the job once that succeeds.
    """
    if (session := only_name(sessions)) is None:
        done = cli.fleet(cli.node_names()).retry(sessions, env=env)
        names = [reply.job.session for reply in done.sessions]
        return results.finish(cli, done, f"queued again: {results.some_of(names)}" if names else "")
    reply = cli.open(JobClient, session).retry(session, env=env)
    verb = "had been queued again already" if reply.repeated else "queued again"
    cli.show(reply, queue.receipt(reply.job, verb))
    cli.suggest("wait", reply.job.session, "-n", reply.job.node)
    return Exit.OK
