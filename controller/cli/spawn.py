"""`orca-ctl spawn`."""

from typing import Any

import click

from controller.cli import output, placing
from controller.cli.common import Cli, command
from controller.fleet.placement import Placed
from node_agent.protocol.dispatch import Spawned
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system import option_flags, tasks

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
@click.option("--prompt-file", metavar="FILE", help="The task, from a UTF-8 file or - for stdin.")
@option_flags.of(SpawnOptions)
@placing.queue_option
@click.option("--fallback-local", is_flag=True, help="Use this machine if the node is unreachable.")
def spawn(cli: Cli, session: str, prompt_file: str | None, **options: Any) -> None:
    """Put a coding agent to work in its own worktree and tmux session.

    Repeating the same command is safe: it returns the first worker. `-n auto` picks the node, and
    the provider if none is named, by free leases, quota and load.
    """
    options["prompt"] = tasks.given(options["prompt"], prompt_file)
    placed = cli.fleet().spawn(session, node=cli.node, **option_flags.given(options))
    show(cli, placed, has_task=bool(options["prompt"]))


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
