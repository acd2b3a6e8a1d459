"""A fresh login environment, and starting a user's command in it."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from node_agent.protocol.errors import TOOL_FAILED
from node_agent.protocol.jobs import Command
from node_agent.system import paths, processes, programs

LOGIN_SECONDS = 60

# Who and where we are. All else that ssh, tmux or the caller passed on is left behind.
_IDENTITY = (
    "TMPDIR",
    "TMUX_TMPDIR",
    "XDG_RUNTIME_DIR",
    "ORCA_HOST_ID",
    "ORCA_CONFIG_DIR",
    "MULTI_AGENT_ORCHESTRATION_PERSONAL_CONFIG",
)
_MARKER = b"\0orca-environment\0"
# sh, zsh, fish and tcsh all read this alike.
_REPORT = r"/usr/bin/printf '\000orca-environment\000'; exec /usr/bin/env -0"


def seed() -> dict[str, str]:
    """The little that a login starts from."""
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


def environment(shell_init: str | None = None) -> dict[str, str]:
    """What the user's login shell exports; with `shell_init`, what is exported after that."""
    start = seed()
    shell = start["SHELL"]
    # tcsh allows no other flag beside -l, and a profile that execs another shell loses -c.
    flags = ["-l"] if shell.endswith("csh") else ["-l", "-c", _REPORT]
    found = _report(f"the login shell ({shell})", [shell, *flags], start, stdin=f"{_REPORT}\n")
    found["PATH"] = programs.widened_path(found.get("PATH", start["PATH"]))
    if shell_init:
        with bash(_REPORT, paths.home(), shell_init) as (argv, fd):
            found = _report("shell_init", argv, found, pass_fds=[fd])
    return found


def as_typed(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


@contextmanager
def bash(
    command: Command,
    workdir: str,
    shell_init: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> Iterator[tuple[list[str], int]]:
    """The argv that runs `command`, and a descriptor that it must inherit.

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


def _report(
    who: str, argv: list[str], env: dict[str, str], stdin: str = "", pass_fds: Sequence[int] = ()
) -> dict[str, str]:
    done = programs.run(
        argv,
        timeout=LOGIN_SECONDS,
        env=env,
        cwd=paths.home(),
        stdin=stdin.encode(),
        pass_fds=pass_fds,
    )
    _, marker, block = done.stdout.partition(_MARKER)
    if not marker or done.exit_code:
        done.stdout = b""  # It may hold keys.
        raise TOOL_FAILED(f"{who} failed: {done.complaint}", "Try it by hand on the node.")
    found = processes.parse_environment(block)
    for name in ("_", "PWD", "OLDPWD", "SHLVL"):
        found.pop(name, None)
    return found
