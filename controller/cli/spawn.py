"""`orca-ctl spawn`."""

from typing import Any

import click

from controller.cli import output, placing
from controller.cli.common import Cli, command
from controller.fleet.placement import Placed
from controller.tables import queue
from node_agent.protocol.dispatch import Spawned
from node_agent.protocol.errors import USAGE
from node_agent.protocol.sandbox import in_words
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system import option_flags, tasks

_EXAMPLES = [
    "orca-ctl spawn fix 'Fix the flaky login test'",
    "orca-ctl spawn tests 'Write tests for my change' --dirty",
    "orca-ctl spawn deps 'Upgrade the dependencies' --sandbox",
    "orca-ctl spawn review 'Review these commits' --from fix",
    "orca-ctl spawn fix -n gpu1 --worker-backend claude-code --prompt-file task.md \\\n"
    "    --trust-worktree --verify-cmd 'pytest -q'",
    "orca-ctl spawn fmt --worker-backend custom --command 'ruff format && git commit -am Format'",
    "orca-ctl spawn docs 'Document the parser' -n auto --queue 600",
    "orca-ctl spawn batch --tasks tasks/ --verify-cmd 'pytest -q' --fix-rounds 2",
    "orca-ctl spawn try 'Speed up the parser' --each backend=claude-code,codex",
    "orca-ctl spawn fix --resume",
]


@command(examples=_EXAMPLES)
@click.argument("session")
@click.argument("task", required=False)
@click.option("--prompt-file", metavar="FILE", help="The task, from a UTF-8 file or - for stdin.")
@option_flags.of(SpawnOptions)
@placing.queue_option
@click.option("--fallback-local", is_flag=True, help="Use this machine if the node is unreachable.")
def spawn(
    cli: Cli, session: str, task: str | None, prompt_file: str | None, **options: Any
) -> None:
    """Put a coding agent to work on TASK, in its own worktree and tmux session.

    The node, the agent and trust default to `defaults` in your config. The repository's
    .orca-fleet.toml can give the agent too, and the set-up and verify commands.

    Repeating the same command is safe: it returns the first worker. `-n auto` picks the node, and
    the provider if none is named, by free leases, quota and load.
    """
    if " " in session and (task, options["prompt"], prompt_file) == (None, None, None):
        raise USAGE(
            f"{session[:100]!r} cannot be a session's name",
            "Name the worker first, and then give its task: orca-ctl spawn NAME 'the task'",
        )
    if task is not None and (options["prompt"], prompt_file) != (None, None):
        raise USAGE("the task was given twice", "Give one of TASK, --prompt and --prompt-file.")
    if task is not None and not task.strip():
        raise USAGE("TASK is empty", "Write the task there, or leave it out.")
    if task == "-":
        task, prompt_file = None, "-"
    options["prompt"] = tasks.given(task or options["prompt"], prompt_file)
    placed = cli.fleet().spawn(session, node=cli.node, **option_flags.given(options))
    start = "your checkout" if options["dirty"] else options["start_from"]
    show(cli, placed, has_task=bool(options["prompt"]), start=start)


def show(cli: Cli, placed: Placed[Spawned], *, has_task: bool, start: str | None = None) -> None:
    worker = placed.reply
    where = (worker.session, "-n", worker.node)
    if worker.queued:
        verb = "had been queued already" if worker.repeated else "queued"
        cli.show(placing.as_reply(placed), queue.receipt(worker.queued, verb))
        for warning in worker.warnings:
            output.note(f"warning: {warning}")
        cli.suggest("wait", worker.session + "-*" * bool(worker.queued.sweep), "-n", worker.node)
        return
    verb = "was spawned before" if worker.repeated else "spawned"
    ending = "" if worker.exit_code is None else f", exit code {worker.exit_code}"
    cli.show(
        placing.as_reply(placed),
        f"{worker.session} {verb} on {worker.node} ({worker.backend}, {worker.state}{ending})\n"
        f"  branch    {worker.remote_branch}, "
        f"from {start or worker.base_branch} at {worker.base_sha[:12]}\n"
        f"  worktree  {worker.worktree}"
        + (f"\n  sandbox   {in_words(worker.sandbox)}" if worker.sandbox else ""),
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
