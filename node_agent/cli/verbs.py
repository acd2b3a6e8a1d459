"""orca-node's commands. Unlike orca-ctl's, their paths are relative to the current directory."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any, BinaryIO

import click

from node_agent.cli import flags, show
from node_agent.cli import spawn as spawning
from node_agent.cli.person import call
from node_agent.protocol import dispatch, jobs
from node_agent.protocol import logs as log_messages
from node_agent.protocol import patch as patch_messages
from node_agent.protocol.agents import Send
from node_agent.protocol.errors import Exit
from node_agent.protocol.gc import Gc
from node_agent.protocol.options import from_arguments
from node_agent.protocol.receipts import Receipts
from node_agent.protocol.retry import Retry
from node_agent.protocol.run import Command, Run
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.protocol.status import Status
from node_agent.system import option_flags
from node_agent.system.store import build

# The reply, the lines that show it to a person, and the exit code.
Answer = tuple[object, list[str], int]

_session = click.argument("session")
_command = click.argument("words", metavar="-- CMD...", nargs=-1, required=True)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(build.identity(), message="orca-node build %(version)s")
def root() -> None:
    """Look at and control this machine's jobs, workers and patches, with no controller."""


def verb(function: Callable[..., Answer]) -> click.Command:
    @root.command(function.__name__)
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @wraps(function)
    def command(as_json: bool, **given: Any) -> int:
        for name in ("workdir", "log_path"):
            if given.get(name):
                given[name] = os.path.abspath(os.path.expanduser(given[name]))
        reply, lines, exit_code = function(**given)
        if as_json:
            show.json(reply)
        else:
            show.lines(lines)
        return exit_code

    return command


def _outlined(reply: object, exit_code: int = Exit.OK) -> Answer:
    return reply, show.outline(reply), exit_code


def _command_of(words: tuple[str, ...]) -> Command:
    return words[0] if len(words) == 1 else list(words)


def _new_id() -> str:
    return os.urandom(12).hex()


@verb
@click.argument("session", required=False)
@flags.of(Status, without=["session"])
def status(**given: Any) -> Answer:
    """List jobs and workers, or show all that is known of one."""
    found = call(flags.build(Status, given))
    reply = {"nodes": [found.machine], "jobs": found.jobs, "more_jobs": found.more_jobs}
    reply["left_out"] = found.left_out
    if given["session"] and found.jobs:
        return reply, show.outline({"jobs": found.jobs}), Exit.OK
    table = show.table(found.jobs, "session state exit_code activity started_at latest_line")
    return reply, [*table, *["and more: raise --finished-limit"] * found.more_jobs], Exit.OK


root.add_command(status, "jobs")


@verb
@_session
@_command
@option_flags.of(jobs.LaunchOptions, on_node=True)
@flags.of(jobs.Launch, without=["operation_id", "session", "command", "options"])
def launch(session: str, words: tuple[str, ...], watch_seconds: str | None, **given: Any) -> Answer:
    """Start a supervised job."""
    fields = {"operation_id": _new_id(), "session": session, "command": _command_of(words)}
    options = from_arguments(jobs.LaunchOptions, given)
    request = flags.build(
        jobs.Launch, {**fields, "options": options, "watch_seconds": watch_seconds}
    )
    return _outlined(call(request))


@verb
@_command
@flags.of(Run, without=["command", "stream"])
def run(words: tuple[str, ...], **given: Any) -> Answer:
    """Run a command in the environment that a job would get."""
    given |= {"command": _command_of(words), "stream": not _wants_json()}
    ran = call(flags.build(Run, given))
    return ran, [], ran.exit_code


@verb
@_session
@click.option(
    "--env",
    multiple=True,
    metavar="K=V",
    callback=option_flags.parse_variables,
    help="Give a value of the job's --env again. Can be repeated.",
)
def retry(session: str, env: dict[str, str]) -> Answer:
    """Queue an ended job again, or a sweep's failed and stopped points."""
    return _outlined(call(Retry(operation_id=_new_id(), session=session, env=env)))


@verb
@_session
@flags.of(jobs.Stop, without=["session"])
def stop(**given: Any) -> Answer:
    """End a job and all of its processes."""
    stopped = call(flags.build(jobs.Stop, given))
    return _outlined(stopped, Exit.UNCERTAIN if stopped.survivors else Exit.OK)


@verb
@_session
@click.option("--tail", type=click.IntRange(0, log_messages.MAX_LINES), default=50)
@click.option("--follow", "-f", is_flag=True, help="Print new lines until the job ends.")
@click.option("--errors", is_flag=True, help="Only warnings and errors.")
@click.option("--screen", is_flag=True, help="What the job's terminal shows now.")
def logs(session: str, tail: int, follow: bool, errors: bool, screen: bool) -> Answer:
    """Show a job's output."""
    if follow:
        if screen or _wants_json():
            raise click.UsageError("--follow cannot be combined with --screen or --json")
        return call(log_messages.Follow(session, tail, errors)), [], Exit.OK
    if errors:
        found = call(log_messages.Errors(session, tail))
        return found, show.table(found.events, "ts level repeat msg"), Exit.OK
    last = call(log_messages.Screen(session) if screen else log_messages.Tail(session, tail))
    return last, last.lines, Exit.OK


@verb
@_session
@click.argument("text", required=False)
@flags.of(Send, without=["session", "operation_id", "text", "limits", "max_workers"])
def send(**given: Any) -> Answer:
    """Give a worker a message, or press keys in its terminal."""
    return _outlined(call(flags.build(Send, given | {"operation_id": _new_id()})))


@verb
@click.argument("name", metavar="SESSION", required=False)
@click.option("--session", help="Another way to give SESSION.")
@click.option("--prompt-file", metavar="FILE", help="The task, from a file or - for stdin.")
@option_flags.of(SpawnOptions, on_node=True)
@click.option("--project", default=".", metavar="DIR", help="The clone, if not this directory's.")
@click.option(
    "--base-branch", "--base-ref", help="The branch to start from, if not origin's default."
)
@click.option(
    "--remote-dispatch-receipt", "receipt", metavar="FILE", help="The PM's permission for it."
)
@click.option("--pm-harness", help="Refuse unless this is the agent that runs this command.")
def spawn(name: str | None, session: str | None, **given: Any) -> Answer:
    """Start a worker. This needs a receipt from the PM, unless a coding agent runs it."""
    if (name is None) == (session is None):
        raise click.UsageError("give the session's name once")
    return _outlined(spawning.spawn(name or session or "", **given))


@verb
@flags.of(dispatch.Probe, without=["limits", "repo", "sessions"])
def probe(**given: Any) -> Answer:
    """Show whether this machine could take a worker under the default limits."""
    report = call(flags.build(dispatch.Probe, given))
    return _outlined(report, report.gaps[0].exit_code if report.gaps else Exit.OK)


@verb
def leases() -> Answer:
    """List each provider's limit, and the workers that count against it."""
    found = call(dispatch.Leases())
    holders = show.table(found.leases, "provider session state host project")
    return found, [*holders, "", *show.table(found.providers, "provider held limit")], Exit.OK


@verb
@flags.of(Receipts)
def receipts(**given: Any) -> Answer:
    """List the receipts (permissions to spawn) that were used here, newest first."""
    found = call(flags.build(Receipts, given))
    table = show.table(found.receipts, "session branch worker_backend pm_harness consumed_at_epoch")
    return found, table + _older(found.omitted), Exit.OK


@verb
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--expect", metavar="PATH=SHA256", multiple=True)
@flags.of(patch_messages.Patch, without=["patch", "expected_sha256", "known_sha256", "settling"])
def patch(file: BinaryIO, expect: tuple[str, ...], **given: Any) -> Answer:
    """Apply a patch whole or not at all."""
    given["expected_sha256"] = dict(map(patch_messages.parse_expectation, expect))
    given["patch"] = patch_messages.read_patch(file)
    result = call(flags.build(patch_messages.Patch, given))
    return _outlined(result, result.exit_code())


@verb
@click.argument("patch_id", required=False)
@flags.of(patch_messages.PatchHistory, without=["patch_id"])
def history(**given: Any) -> Answer:
    """List patches, newest first."""
    found = call(flags.build(patch_messages.PatchHistory, given))
    table = show.table(found.patches, "patch_id state file_count has_backup workdir")
    return found, table + _older(found.omitted), Exit.OK


root.add_command(history, "patches")


@verb
@click.argument("patch_id")
@flags.of(patch_messages.Rollback, without=["patch_id"])
def rollback(**given: Any) -> Answer:
    """Undo a patch, even an interrupted one."""
    result = call(flags.build(patch_messages.Rollback, given))
    return _outlined(result, result.exit_code())


@verb
@flags.of(Gc)
def gc(**given: Any) -> Answer:
    """Show, and with --execute remove, old records, backups and builds."""
    return _outlined(call(flags.build(Gc, given)))


def _wants_json() -> bool:
    return bool(click.get_current_context().params["as_json"])


def _older(omitted: int) -> list[str]:
    return [f"and {omitted} older: raise --limit"] if omitted else []
