"""A fresh login environment, and starting a user's command in it."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.run import Command
from node_agent.system.process import programs
from node_agent.system.store import paths

if TYPE_CHECKING:
    from node_agent.system.process.shell.capture import Login

LOGIN_SECONDS = 60

# Who and where we are. All else that ssh, tmux or the caller passed on is left behind.
_IDENTITY = (
    "TMPDIR",
    "TMUX_TMPDIR",
    "XDG_RUNTIME_DIR",
    "ORCA_HOST_ID",
    "ORCA_CLUSTER",
    "ORCA_CONFIG_DIR",
    "MULTI_AGENT_ORCHESTRATION_PERSONAL_CONFIG",
)


def seed() -> dict[str, str]:
    """Return the few variables that a login starts from."""
    import pwd

    try:
        account = pwd.getpwuid(os.getuid())
        user, shell = account.pw_name, account.pw_shell
    except KeyError:  # A container may run under a number that has no name.
        user, shell = str(os.getuid()), ""
    return {
        "HOME": paths.home(),
        "USER": user,
        "LOGNAME": user,
        "SHELL": os.environ.get("SHELL") or shell or "/bin/sh",
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        **{name: os.environ[name] for name in _IDENTITY if name in os.environ},
    }


def own_umask() -> int:
    umask = os.umask(0o077)  # Setting it is the only way to read it.
    os.umask(umask)
    return umask


def fresh(shell_init: str | None = None, *, refresh: bool = False) -> "Login":
    """Return the variables and limits of the user's login, after `shell_init` if one is given.

    What only an interactive shell adds comes from a cache, which `refresh` renews.
    """
    from node_agent.system.process.shell import capture, interactive

    start = seed()
    plain = capture.log_in(start["SHELL"], start, LOGIN_SECONDS)
    found = interactive.added_to(plain, start, refresh=refresh)
    found.variables["PATH"] = programs.widened_path(found.variables.get("PATH", start["PATH"]))
    return _after(shell_init, found) if shell_init else found


def environment(shell_init: str | None = None) -> dict[str, str]:
    """Return what the user's login shell exports, after `shell_init` if one is given."""
    return fresh(shell_init).variables


def _after(shell_init: str, start: "Login") -> "Login":
    from node_agent.system.process.shell import capture

    hint = "Try it in bash on the node. To see it: orca-ctl config get -n NODE shell_init"
    with capture.reporter() as asking, bash(asking.command, paths.home(), shell_init) as (argv, fd):
        try:
            found = asking.run(argv, start, LOGIN_SECONDS, [fd])
        except OrcaError:
            raise TOOL_FAILED(f"shell_init did not finish within {LOGIN_SECONDS} s", hint) from None
    if isinstance(found, str):
        raise TOOL_FAILED(f"shell_init failed: {found}", hint)
    return found


def notices(found: "Login") -> list[tuple[str, str]]:
    """Return a message and a hint for each thing that `found` lacks of the user's terminal."""
    from node_agent.system.process.shell import capture, interactive

    known = interactive.remembered()
    said = [(found.warning, capture.HINT)] if found.warning else []
    if names := [name for name in (known.left_out if known else []) if name not in found.variables]:
        message = (
            f"only an interactive shell sets {', '.join(names)}, so jobs and workers lack that"
        )
        said.append((message, "Export it in your login profile, or in the node's shell_init."))
    return said


def find_program(names: Sequence[str], shell_init: str | None) -> str | None:
    """Return the first of `names` that a worker would find. A shell is started only if need be."""
    for path in _search_paths(shell_init):
        for name in names:
            if found := programs.find(name, path):
                return found
    return None


def not_found(program: str, node: str) -> str:
    """Return the message for a program that `find_program` did not find."""
    from node_agent.system.process.shell import interactive

    known = interactive.remembered()
    why = f", perhaps because {known.failure}" if known and known.failure else ""
    return f"{program} was not found on {node}{why}"


def _search_paths(shell_init: str | None) -> Iterator[str]:
    """Yield guesses at a worker's PATH, from the cheapest to the most accurate."""
    from node_agent.system.process.shell import interactive

    known = interactive.remembered()
    remembered = known.variables.get("PATH", "") if known else ""
    yield programs.widened_path(f"{remembered}:{os.environ.get('PATH', os.defpath)}")
    yield environment(shell_init)["PATH"]
    if known and known == interactive.remembered():
        yield fresh(shell_init, refresh=True).variables["PATH"]


def as_typed(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


@contextmanager
def bash(
    command: Command,
    workdir: str,
    shell_init: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> Iterator[tuple[list[str], int]]:
    """Yield the argv that runs `command`, and a descriptor that it must inherit.

    The text travels on the descriptor: it is not in `ps`, and may be longer than an argument.
    """
    program = programs.require("bash")
    steps = []
    if shell_init:
        failed = '{ set -- $?; echo "orca: shell_init failed with exit code $1" >&2; exit $1; }'
        steps.append(f"eval {shlex.quote(shell_init)} || {failed}")
    steps += [f"export {name}={shlex.quote(value)}" for name, value in (variables or {}).items()]
    steps.append(f"builtin cd -- {shlex.quote(workdir)} || exit")
    steps.append(
        f"eval -- {shlex.quote(command)}"
        if isinstance(command, str)
        else f"exec -- {shlex.join(command)}"
    )
    fd = programs.scratch_file(os.fsencode("; ".join(steps)))
    try:
        yield [program, "-c", f'eval "exec {fd}<&-; $(</dev/fd/{fd})"', "bash"], fd
    finally:
        os.close(fd)
