"""Running a shell to learn what it exports, whatever its start-up files do on the way."""

import fcntl
import marshal
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from msgspec import Struct

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.system.process import programs
from node_agent.system.process.shell import proc_report, report, startup_files
from node_agent.system.process.shell.limits import Limits
from node_agent.system.store import paths

HINT = "Repair that part, or have it run only on a terminal: `if [ -t 0 ]; then ...; fi`."

# Above the descriptors that start-up files take for themselves, as in `exec 9>lock`.
_FIRST_FD = 60
_TRACE_SECONDS = 10
_TRACE_BYTES = 1 << 16
# What profiles test before they start a multiplexer. The socket leads to no server.
_IN_MULTIPLEXER = {"TMUX": "/dev/null/orca,0,0", "STY": "orca", "ZELLIJ": "orca", "TERM": "screen"}

# Makes `exec tmux` do what the user ends up with: the rest of the file runs as if in a pane.
_SKIP_MULTIPLEXER = f"""
orca_exec() {{
    case " $* " in
    *[\\ /]tmux\\ * | *[\\ /]screen\\ * | *[\\ /]zellij\\ * | *[\\ /]byobu*)
        export {" ".join(f"{name}={value}" for name, value in _IN_MULTIPLEXER.items())} ;;
    *) \\exec "$@" ;;
    esac
}}
alias exec=orca_exec
"""
# For each family: the flags that keep it from reading its files, and a script that reads them.
_READ_BY_HAND = {
    "sh": ([], 'for orca in /etc/profile ~/.profile; do [ ! -r "$orca" ] || . "$orca"; done'),
    "bash": (
        ["--noprofile", "--norc", "-l"],
        "shopt -s expand_aliases; [ ! -r /etc/profile ] || . /etc/profile\n"
        "for orca in ~/.bash_profile ~/.bash_login ~/.profile; do\n"
        '[ ! -r "$orca" ] || { . "$orca"; break; }; done',
    ),
    "zsh": (
        ["-f", "-l"],
        "for orca in zshenv zprofile zshrc zlogin; do\n"
        "[[ $orca != zshrc || -o interactive ]] || continue\n"
        "for orca in /etc/$orca /etc/zsh/$orca ${ZDOTDIR:-$HOME}/.$orca; do\n"
        "[[ ! -r $orca ]] || source $orca; done; done",
    ),
}
_TRACE_PROMPTS = {"bash": "+<${BASH_SOURCE-}|$LINENO> ", "zsh": "+<%x|%I> "}


class Login(Struct):
    """What a shell would pass on to a command. `warning` says why a part of it may be missing."""

    variables: dict[str, str]
    limits: Limits = Limits()
    warning: str | None = None


class Reporter:
    """`command`, which sh, zsh, fish and tcsh read alike, reports to us when a shell runs it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        words = [sys.executable, "-I", "-S", report.__file__, str(file.fileno())]
        self.command = f"exec {shlex.join(words)}"

    def quickest_command(self, shell: str) -> str:
        """Return a command for this shell alone. It fails if a profile closes our descriptor."""
        keeps_descriptors = os.path.basename(shell) in ("sh", "dash", "bash", "zsh", "fish")
        quick = proc_report.command(self._file.fileno()) if keeps_descriptors else None
        return quick or self.command

    def run(
        self, argv: list[str], start: Login, seconds: float, pass_fds: Sequence[int] = ()
    ) -> Login | str:
        """Run a shell and return its report, or its stderr if it made none. A hang is raised."""
        done = programs.run(
            argv,
            timeout=seconds,
            env=start.variables,
            cwd=paths.home(),
            # A profile that execs another shell loses -c, and that shell then reads its input.
            stdin=os.fsencode(f"{self.command}\n"),
            pass_fds=[self._file.fileno(), *pass_fds],
            before_exec=None if start.limits == Limits() else start.limits.apply,
        )
        self._file.seek(0)
        written = self._file.read()
        self._file.truncate(self._file.seek(0))
        reported = proc_report.parse(written) or _parse_script_report(written or done.stdout)
        if reported is None:
            done.stdout = b""  # It may hold keys.
            return done.stderr_text
        exported, umask, niceness, resources = reported
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in exported.items()}
        for name in ("_", "PWD", "OLDPWD", "SHLVL"):
            variables.pop(name, None)
        ours = report.own_limits()
        changed = {name: pair for name, pair in resources.items() if pair != ours[name]}
        return Login(variables, Limits(umask, niceness, changed), start.warning)


def _parse_script_report(written: bytes) -> report.Report | None:
    _, marker, block = written.partition(report.MARKER)
    return marshal.loads(block) if marker else None


@contextmanager
def reporter() -> Iterator[Reporter]:
    """Yield a Reporter with a descriptor of its own, as a profile may redirect or log stdout."""
    with _scratch_file() as file:
        yield Reporter(file)


def log_in(shell: str, seed: dict[str, str], seconds: float, *, interactive: bool = False) -> Login:
    """Run `shell` as a login shell. A failure is TOOL_FAILED, and names the file at fault.

    It never gets a terminal, on which a profile could attach to the user's own tmux session.
    """
    flags = ["-i"] if interactive else []
    with reporter() as asking:
        before = _missing_bashrc(shell, seed) * interactive
        quickest = _usual_login(shell, flags, before + asking.quickest_command(shell))
        usual = _usual_login(shell, flags, before + asking.command)
        by_hand = _reading_by_hand(shell, flags, _SKIP_MULTIPLEXER, before + asking.command)
        try:
            found = asking.run(quickest, Login(seed), seconds)
            if isinstance(found, Login):
                return found
            reason = f"failed: {_without_job_control_noise(found)}"
            for argv, more in ((by_hand, {}), (by_hand or usual, _IN_MULTIPLEXER)):
                found = asking.run(argv, Login(seed | more), seconds) if argv else ""
                if isinstance(found, Login):
                    kept = found.variables.items() - _IN_MULTIPLEXER.items()
                    return Login(dict(sorted(kept)), found.limits)
        except OrcaError:
            reason = f"did not finish within {seconds:g} s"
    raise TOOL_FAILED(
        f"the {'interactive ' * interactive}login shell ({shell}), "
        f"{_where_it_stops(shell, flags, seed, before, min(seconds, _TRACE_SECONDS))}, {reason}",
        HINT,
    )


def _usual_login(shell: str, flags: list[str], command: str) -> list[str]:
    if startup_files.family(shell) == "csh":
        return [shell, *(flags or ["-l"])]  # It allows no other flag beside -l.
    return [shell, "-l", *flags, "-c", command]


def _missing_bashrc(shell: str, seed: dict[str, str]) -> str:
    """Return a command that reads ~/.bashrc if no profile does: installers write to it anyway."""
    if startup_files.family(shell) != "bash":
        return ""
    profiles = [f"{seed['HOME']}/.{name}" for name in ("bash_profile", "bash_login", "profile")]
    first = [path for path in profiles if os.path.isfile(path)][:1]
    return "" if ".bashrc" in startup_files.code_of(first) else "[ -r ~/.bashrc ] && . ~/.bashrc; "


def _reading_by_hand(shell: str, flags: list[str], before: str, after: str) -> list[str] | None:
    """Return the argv of a login that runs `before` ahead of its start-up files, if it can."""
    if (known := _READ_BY_HAND.get(startup_files.family(shell))) is None:
        return None
    without_files, reading = known
    return [shell, *without_files, *flags, "-c", f"{before}\n{reading}\n{after}"]


def _where_it_stops(
    shell: str, flags: list[str], seed: dict[str, str], command: str, seconds: float
) -> str:
    """Name the last line that a traced login runs, or else the files that it reads."""
    if prompt := _TRACE_PROMPTS.get(startup_files.family(shell)):
        with _scratch_file() as trace:
            tracing = f"exec 2>/dev/fd/{trace.fileno()}; PS4={shlex.quote(prompt)}; set -x"
            argv = _reading_by_hand(shell, flags, tracing, command) or []
            with suppress(OrcaError):
                home = seed["HOME"]
                programs.run(argv, timeout=seconds, env=seed, cwd=home, pass_fds=[trace.fileno()])
            trace.seek(max(trace.seek(0, os.SEEK_END) - _TRACE_BYTES, 0))
            # Only the place is taken from the trace, whose commands may hold keys.
            places = re.findall(r"\+<(/[^|\n]+)\|(\d+)> ", os.fsdecode(trace.read()))
        if places := [(path, line) for path, line in places if path != shell]:
            return "at line {1} of {0}".format(*places[-1])
    return f"in one of {', '.join(startup_files.of_user(shell, seed)) or 'the files in /etc'}"


def _without_job_control_noise(stderr: str) -> str:
    noise = ("cannot set terminal process group", "no job control", "job control turned off")
    lines = [line for line in stderr.splitlines() if not any(part in line for part in noise)]
    return "\n".join(lines) or "it ended early"


def _scratch_file() -> BinaryIO:
    with open(programs.scratch_file(), "rb") as low:
        return open(fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _FIRST_FD), "r+b", buffering=0)
