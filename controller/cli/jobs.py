"""`orca-ctl launch` and `orca-ctl stop`."""

from typing import Any

import click

from controller.cli import output, placing, results
from controller.cli.common import WORDS_AFTER_DASHES, Cli, command
from controller.cli.words import as_command
from controller.client.jobs import JobClient
from controller.tables import queue
from node_agent.protocol.errors import USAGE, Exit
from node_agent.protocol.jobs import (
    DEFAULT_GRACE_SECONDS,
    STOP_SIGNALS,
    Launched,
    LaunchOptions,
    Stopped,
)
from node_agent.protocol.run import ProcessInfo
from node_agent.protocol.sessions import only_name
from node_agent.system import option_flags

# Long enough for Python to start and fail to import something.
_WATCH_SECONDS = 1.0


@command(
    examples=[
        "orca-ctl launch train -n gpu1 --workdir ~/model --gpus 2 -- python train.py --lr 3e-4",
        "orca-ctl launch build -n gpu1 --log ~/build.log -- 'make -j8 && make test'",
        "orca-ctl launch sw -n auto --gpus 1 --each lr=1e-3,3e-3 -- python train.py --lr {lr}",
        "orca-ctl launch report --after sw -- python report.py",
    ]
)
@click.argument("session")
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True)
@option_flags.of(LaunchOptions)
@placing.queue_option
def launch(cli: Cli, session: str, words: tuple[str, ...], **options: Any) -> None:
    """Start a long job that outlives the connection.

    CMD of one word is a bash command line; several words arrive exactly as given.
    `-n auto` picks the node with the most free GPUs, and then the least load.
    """
    if options["each"] or options["after"] or options["after_any"]:
        _refuse_stray_words(words)
    placed = cli.fleet().launch(
        session,
        as_command(words),
        node=cli.node,
        watch_seconds=0 if cli.json else _WATCH_SECONDS,
        **option_flags.given(options),
    )
    reply = placed.reply
    if reply.job.queue:
        verb = "had been queued already" if reply.repeated else "queued"
        cli.show(placing.as_reply(placed), queue.receipt(reply.job, verb))
        cli.suggest("wait", session, "-n", reply.job.node)
        return
    cli.show(placing.as_reply(placed), _describe_launch(reply))
    following = ["--follow"] if reply.job.state == "running" else []
    cli.suggest("logs", session, "-n", reply.job.node, *following)


def _refuse_stray_words(words: tuple[str, ...]) -> None:
    """Refuse a word before `--`, as in `--each lr=1 2 -- CMD`, where `2` would be the program."""
    intended = click.get_current_context().meta.get(WORDS_AFTER_DASHES, words)
    if len(words) > len(intended):
        raise USAGE(
            f"{words[0][:80]!r} stands before `--`, and belongs to no option",
            "Join values with commas and no spaces (--each lr=1e-3,3e-3), repeat --each or --after"
            " for each key or name, and quote globs.",
        )


def _describe_launch(reply: Launched) -> str:
    job = reply.job
    verb = "had been launched already" if reply.repeated else "launched"
    lines = [f"{job.session} {verb} on {job.node}; its log is {job.log_path}"]
    if job.gpus:
        lines.append(f"GPUs: {', '.join(job.gpus)}")
    if job.note:
        lines.append(f"note: {job.note}")
    if job.state != "running":
        code = "" if job.exit_code is None else f" with exit code {job.exit_code}"
        stage = f"; {job.failed_stage}" if job.failed_stage else ""
        lines.append(f"it has already ended: {job.state}{code}{stage}")
        lines += [f"  {line}" for line in job.log_tail if not line.startswith("[remote-fleet] ")]
    return "\n".join(lines)


@command(examples=["orca-ctl stop train", "orca-ctl stop 'sweep-*' --grace 120 --signal INT"])
@click.argument("sessions", nargs=-1, required=True)
@click.option(
    "--grace",
    type=click.FloatRange(0, 86400),
    default=DEFAULT_GRACE_SECONDS,
    metavar="SECONDS",
    help="Seconds between the signal and SIGKILL.  [default: 10]",
)
@click.option(
    "--signal",
    default="TERM",
    metavar="NAME",
    help=f"The signal that asks it to stop: {', '.join(STOP_SIGNALS)}.  [default: TERM]",
)
def stop(cli: Cli, sessions: tuple[str, ...], grace: float, signal: str) -> int:
    """End jobs or workers and all of their processes, or take them out of the queue.

    SESSIONS are names, job ids or quoted globs, and share the grace period. A sweep's name means
    all of its points. A worker's worktree stays.
    """
    if (session := only_name(sessions)) is None:
        done = cli.fleet(cli.node_names()).stop(sessions, grace_seconds=grace, signal=signal)
        nothing = "" if done.failures else "all that match have already ended"
        return results.finish(cli, done, _describe_stops(done.sessions) or nothing)
    reply = cli.open(JobClient, session).stop(session, grace_seconds=grace, signal=signal)
    cli.show(reply, _describe_stop(reply))
    if failure := reply.failure():
        output.failure(failure)
    return failure.exit_code if failure else Exit.OK


def _describe_stops(replies: list[Stopped]) -> str:
    lines, waiting = [], []
    for reply in replies:
        if reply.cancelled == 1 and not reply.was_running:
            waiting.append(reply.session)
        else:
            lines.append(_describe_stop(reply))
    if waiting:
        lines.append(f"taken out of the queue: {results.some_of(waiting)}")
    return "\n".join(lines)


def _describe_stop(reply: Stopped) -> str:
    where = f"{reply.session} on {reply.node}"
    if reply.was_running:
        lines = [f"{where} is not wholly stopped" if reply.survivors else f"stopped {where}"]
        if reply.program_exit_code not in (None, reply.exit_code):
            lines.append(f"its program exited with code {reply.program_exit_code}")
        if reply.cancelled:
            lines.append(f"entries taken out of the queue: {reply.cancelled:,}")
    elif reply.cancelled:
        points = f" ({reply.cancelled:,} points)" * (reply.cancelled > 1)
        lines = [f"took {where} out of the queue{points}"]
    else:
        lines = [f"{where} was not running: {reply.state}"]
        if reply.processes_ended:
            lines.append(f"processes that it had left behind, now ended: {reply.processes_ended}")
    if reply.sigkilled_pgids:
        lines.append(f"needed SIGKILL: groups {', '.join(map(str, reply.sigkilled_pgids))}")
    if reply.spared:
        lines.append(f"spared, since others may use them: {_names(reply.spared)}")
    if reply.gpus and (reply.was_running or reply.processes_ended):
        said = {True: "are free", False: "are still in use", None: "could not be checked"}
        lines.append(f"its GPUs {said[reply.gpus_free]}")
    return "\n".join(lines)


def _names(found: list[ProcessInfo]) -> str:
    return ", ".join(f"{process.name} (pid {process.pid})" for process in found)
