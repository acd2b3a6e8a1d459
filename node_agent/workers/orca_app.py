"""The ORCA desktop app, where the node has it. Nothing depends on it, so nothing here raises."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import msgspec
from msgspec import Struct

from node_agent.jobs.registry import Job
from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.system.context import Context
from node_agent.system.process import login, programs
from node_agent.system.store import durable, host
from node_agent.workers.record import WorkerRecord

T = TypeVar("T")

_VARIABLE = "ORCA_CLI_COMMAND"
# On Linux, `orca` is a screen reader.
_USUAL_COMMAND = "orca" if sys.platform == "darwin" else "orca-ide"
_SECONDS = 10
_TERMINAL_FILE = "orca-terminal.json"
# The refusals that prove a terminal gone. Any other only says that the app could not look.
_GONE = ("terminal_handle_stale", "terminal_not_found", "tab_not_found", "worktree_not_found")


class _Command(durable.Record):
    """ORCA_CLI_COMMAND as the login shell had it at provisioning, since a spawn starts no shell."""

    command: str


class _Opened(durable.Record):
    handle: str
    tab: str | None
    worktree: str


class _Refusal(Struct):
    code: str = "unknown"


class _Answer(Struct):
    ok: bool
    result: msgspec.Raw = msgspec.Raw(b"{}")
    error: _Refusal | None = None


class _Terminal(Struct, rename="camel"):
    handle: str
    tab_id: str | None = None


class _Created(Struct):
    terminal: _Terminal


class _Liveness(Struct):
    connected: bool = True
    writable: bool = False


class _Shown(Struct):
    terminal: _Liveness


class _Listed(Struct):
    terminals: list[_Terminal]


class _Runtime(Struct):
    reachable: bool = True


class _Status(Struct):
    runtime: _Runtime = msgspec.field(default_factory=_Runtime)


def register(root: str, context: Context) -> None:
    """Make the clone at `root` known to the app."""
    with suppress(OrcaError, OSError):  # A broken login shell is for `doctor` to report.
        _note_command(login.environment(context.settings.shell_init).get(_VARIABLE, ""))
    with _at_most_a_warning("register the repository", context):
        if is_installed():
            require_running()
            _ask(Struct, "repo", "add", "--path", root)


def open_terminal(job: Job, record: WorkerRecord, context: Context) -> None:
    """Show the worker's tmux session in the app."""
    with _at_most_a_warning("open a terminal", context):
        if is_installed():
            from node_agent.jobs import runners

            attach = f"exec {shlex.join(runners.terminal_of(job).attach_argv())}"
            # The app runs git in the directories that it shows.
            shown = record.worktree.root if record.worktree.sandboxed else record.worktree.path
            title, worktree = f"{job.session} (orca-fleet)", f"path:{shown}"
            options = ["--worktree", worktree, "--title", title, "--command", attach]
            made = _ask(_Created, "terminal", "create", *options).terminal
            opened = _Opened(made.handle, made.tab_id, worktree)
            durable.write_json(job.path(_TERMINAL_FILE), opened)


def close_terminal(job: Job, context: Context) -> None:
    """Close the worker's terminal in the app, before its worktree is removed. Safe to repeat."""
    with _at_most_a_warning("close its terminal", context):
        if opened := job.read(_TERMINAL_FILE, _Opened):
            try:
                _ask(Struct, "terminal", "close", "--terminal", opened.handle)
            except OrcaError as error:
                if error.details.get("refusal") != "terminal_handle_stale":
                    raise
                _close_by_tab(opened)
            durable.remove_file(job.path(_TERMINAL_FILE))


def _close_by_tab(opened: _Opened) -> None:
    """Find the terminal by its tab and close it: a restart changes handles, and titles vary."""
    listed = _ask(_Listed, "terminal", "list", "--worktree", opened.worktree).terminals
    in_tab = [terminal for terminal in listed if terminal.tab_id == opened.tab]
    if in_tab and (opened.tab is None or len(in_tab) > 1):
        raise TOOL_FAILED("it has restarted, and the worker's terminal cannot be told from yours")
    for terminal in in_tab:
        _ask(Struct, "terminal", "close", "--terminal", terminal.handle)


def has_terminal(handle: str) -> bool | None:
    """Return whether the app still runs the terminal with this handle; None if it cannot say."""
    try:
        terminal = _ask(_Shown, "terminal", "show", "--terminal", handle).terminal
    except OrcaError as error:
        return False if error.details.get("refusal") in _GONE else None
    except OSError:
        return None
    return terminal.connected or terminal.writable


def is_installed() -> bool:
    return bool(_chosen_command() or programs.find(_USUAL_COMMAND))


def require_running() -> None:
    if not _ask(_Status, "status").runtime.reachable:
        raise TOOL_FAILED("it is not running")


def _ask(kind: type[T], *words: str) -> T:
    command = _chosen_command() or _USUAL_COMMAND
    program, *flags = [command] if programs.find(command) else command.split()
    env = {**os.environ, "PATH": programs.widened_path(os.environ.get("PATH", os.defpath))}
    argv = [programs.require(program), *flags, *words, "--json"]
    done = programs.run(argv, timeout=_SECONDS, env=env, cwd="/")
    try:
        answer = msgspec.json.decode(done.stdout, type=_Answer)
        if answer.ok:
            return msgspec.json.decode(answer.result, type=kind)
    except ValueError:
        raise TOOL_FAILED(f"its answer is not understood: {done.stderr_text[-200:]}") from None
    code = (answer.error or _Refusal()).code
    raise TOOL_FAILED(f"it answered {code}", refusal=code)


def _chosen_command() -> str:
    return (os.environ.get(_VARIABLE) or _noted_command()).strip()


def _noted_command() -> str:
    noted = durable.read_record(_command_file(), _Command)
    return noted.command if noted else ""


def _note_command(command: str) -> None:
    if command != _noted_command():
        durable.write_json(_command_file(), _Command(command))


def _command_file() -> str:
    return f"{host.state_dir()}/orca-app.json"


@contextmanager
def _at_most_a_warning(purpose: str, context: Context) -> Iterator[None]:
    try:
        yield
    except (OrcaError, OSError) as error:
        reason = error.message if isinstance(error, OrcaError) else error
        context.peer.note(f"warning: the ORCA app did not {purpose}: {reason}")
