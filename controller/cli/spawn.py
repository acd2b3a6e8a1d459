"""`orca-ctl spawn`."""

from typing import Any

import click

from controller.cli import output, placing
from controller.cli.common import Cli, command
from controller.cli.words import as_variables
from controller.client.workers import WorkerClient
from controller.fleet.placement import workers as placement
from controller.fleet.placement.placer import Placed
from controller.state import ledger
from node_agent.protocol.dispatch import Spawned
from node_agent.protocol.errors import USAGE
from node_agent.system import tasks
from node_agent.system.process import harness

_EXAMPLES = [
    "orca-ctl spawn -n gpu1 --session fix --branch fix --worker-backend claude-code \\\n"
    "    --prompt-file task.md --trust-worktree --verify-cmd 'pytest -q'",
    "orca-ctl spawn -n gpu1 --session fmt --branch fmt --worker-backend custom \\\n"
    "    --command 'ruff format && git commit -am Format'",
    "orca-ctl spawn -n auto --queue 600 --session docs --branch docs --worker-backend codex \\\n"
    "    --prompt 'Document the parser'",
    "orca-ctl spawn --session fix --resume",
]


@command(examples=_EXAMPLES)
@click.argument("session")
@click.option("--branch", metavar="B", help="The worker commits on node-NODE/B.")
@click.option("--worker-backend", "backend", metavar="X", help=f"{', '.join(harness.BACKENDS)}.")
@click.option("--prompt", metavar="TEXT", help="The task.")
@click.option("--prompt-file", metavar="FILE", help="The task, from a UTF-8 file or - for stdin.")
@click.option("--command", metavar="CMD", help="How to start the backend, with flags of your own.")
@click.option("--api-provider", metavar="P", help="Use the keys in the node's P.settings.json.")
@click.option("--model", metavar="M", help="The model that the agent uses.")
@click.option("--trust-worktree", is_flag=True, help="Answer the agent's trust dialog in advance.")
@click.option(
    "--verify-cmd", "verify_cmds", metavar="CMD", multiple=True, help="A check of the work."
)
@click.option("--require-verification", is_flag=True, help="Refuse if there is no --verify-cmd.")
@click.option("--remote-env", metavar="K=V", multiple=True, help="A variable for the worker.")
@click.option("--runtime-profile", metavar="R", help="A label, recorded in METADATA.json.")
@click.option("--receipt-ttl-seconds", metavar="N", type=int, help="How long the receipt is good.")
@click.option("--local-project", metavar="DIR", help="The repository, if not the current one.")
@click.option("--provision", is_flag=True, help="Clone the repository on the node if need be.")
@click.option("--pr", is_flag=True, help="Tell, and allow, the worker to open a pull request.")
@click.option("--resume", is_flag=True, help="Restart an ended worker in its worktree.")
@placing.queue_option
@click.option("--fallback-local", is_flag=True, help="Use this machine if the node is unreachable.")
def spawn(
    cli: Cli,
    session: str,
    branch: str | None,
    backend: str | None,
    prompt: str | None,
    prompt_file: str | None,
    remote_env: tuple[str, ...],
    **options: Any,
) -> None:
    """Put a coding agent to work in its own worktree and tmux session.

    Repeating the same command is safe: it returns the first worker. `-n auto` picks the node, and
    the provider if none is named, by free leases, quota and load.
    """
    node = cli.node
    if options["resume"] and (before := ledger.find(session)):
        node, branch = node or before.node, branch or before.branch
        backend = backend or before.worker_backend
        options["local_project"] = options["local_project"] or before.project
    if branch is None or backend is None:
        missing = "--branch" if branch is None else "--worker-backend"
        raise USAGE(f"Missing option '{missing}'.", "See `orca-ctl spawn --help`.")
    task = tasks.given(prompt, prompt_file)
    variables = as_variables(remote_env, "--remote-env")
    placed = placement.spawn(
        node or cli.node_name(),
        session,
        branch=branch,
        backend=backend,
        prompt=task,
        remote_env=variables,
        connect=lambda name: cli.open(WorkerClient, node=name),
        notify=output.note,
        **options,
    )
    show(cli, placed, has_task=bool(task))


def show(cli: Cli, placed: Placed[Spawned], *, has_task: bool) -> None:
    worker = placed.reply
    where = (worker.session, "-n", worker.node)
    verb = "was spawned before" if worker.repeated else "spawned"
    ending = "" if worker.exit_code is None else f", exit code {worker.exit_code}"
    cli.show(
        placing.as_reply(placed),
        f"{worker.session} {verb} on {worker.node} ({worker.backend}, {worker.state}{ending})\n"
        f"  branch    {worker.remote_branch}, "
        f"from {worker.base_branch} at {worker.base_sha[:12]}\n"
        f"  worktree  {worker.worktree}",
    )
    for warning in worker.warnings:
        output.note(f"warning: {warning}")
    agent = worker.agent
    if worker.state == "succeeded":
        cli.suggest("collect", *where)
    elif worker.state != "running":
        output.note("warning: the worker is not running; --resume restarts it in its worktree")
        cli.suggest("logs", *where)
    elif agent.activity == "needs_input" and not agent.task_delivered:
        output.note("warning: the task is not yet delivered; the agent is waiting at this screen:")
        output.note(agent.screen or agent.question or "")
        cli.suggest("attach", *where)
    elif agent.error and not agent.task_delivered:
        output.note(f"warning: the task is not delivered, because {agent.error}")
        cli.suggest("logs", *where, "--screen")
    elif has_task and not agent.task_delivered:
        output.note("warning: the task is not yet delivered; the agent has not confirmed it")
        cli.suggest("logs", *where, "--screen")
    else:
        cli.suggest("wait", *where)
