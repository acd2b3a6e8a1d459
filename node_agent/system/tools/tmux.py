"""The user's default tmux server. A session is ours only if it carries the job's id."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.system.process import login, programs

JOB_OPTION = "@remote_fleet_job_id"
# The socket of a server with no config, for jobs that the user's own server cannot start.
FALLBACK_SOCKET = "orca-fleet"
_SECONDS = 20
_START_TRIES = 4
_PANE_STATES = "#{pane_dead},#{pane_in_mode},#{pane_synchronized},#{pane_input_off}"
_PANE_FORMAT = f"#{{session_id}} #{{pane_id}} #{{pane_pid}} {_PANE_STATES} #{{{JOB_OPTION}}}:#S"
_PANE_LINE = r"(?m)^(\$\d+) (%\d+) (-?\d+) (\S+) (.*):(.*)$"


class Pane(Struct):
    session_id: str
    pane_id: str
    pid: int
    is_dead: bool
    job_id: str
    session: str
    is_in_mode: bool
    is_synchronized: bool
    ignores_input: bool


class DuplicateSessionError(Exception):
    pass


class Tmux:
    def __init__(self, program: str | None, socket: str | None = None) -> None:
        self.program = programs.require(program or "tmux")
        self._argv = [self.program, "-u", *(["-S", socket] if socket else [])]

    def fallback(self, socket_name: str = FALLBACK_SOCKET) -> "Tmux":
        """Return a Tmux for a server of our own, which reads no tmux.conf."""
        other = Tmux(self.program)
        other._argv += ["-L", socket_name, "-f", os.devnull]
        return other

    def argv(self, *commands: Sequence[str]) -> list[str]:
        words = []
        for command in commands:
            # tmux takes a `;` at the end of any word for the end of the command.
            words += [word[:-1] + r"\;" if word.endswith(";") else word for word in command]
            words.append(";")
        return [*self._argv, *words[:-1]]

    def run(self, *commands: Sequence[str], stdin: bytes = b"") -> str:
        """Run commands in order. The first to fail ends the sequence."""
        done = self._attempt(commands, stdin)
        if done.exit_code:
            raise _failure(done)
        return done.stdout.decode(errors="replace")

    def panes(self) -> list[Pane]:
        """List every pane. With no server the list is empty.

        That does not prove that no pane exists: the server's socket may have been deleted.
        """
        done = self._attempt([["list-panes", "-a", "-F", _PANE_FORMAT]])
        if done.exit_code:
            if _found_no_session(done):
                return []
            raise _failure(done)
        return _parse_panes(done.text)

    def start(self, session: str, job_id: str, argv: list[str]) -> int:
        """Start `argv`, with no shell, in a new tagged session. Returns its pid."""
        creation = ["new-session", "-d", "-s", session, "-x", "200", "-y", "50", "-c", "/"]
        commands = [
            [*creation, "-P", "-F", _PANE_FORMAT, "--", *argv],
            *_settings(f"={session}:", job_id),
        ]
        sizing = self._attempt([["show-options", "-gqv", "window-size"]])
        if sizing.text == "manual":
            # Some releases crash on a new session, and would take the user's sessions with them.
            raise TOOL_FAILED("tmux has `window-size manual`", "Set it for single windows instead.")
        if sizing.exit_code and _found_no_session(sizing):
            # We start the server, and tmux-resurrect would replace the only pane of a new one.
            commands.append(["set-option", "-g", "@resurrect-never-overwrite", "on"])
        for _ in range(_START_TRIES):
            done = self._attempt(commands)
            if made := _parse_panes(done.text):
                if done.exit_code:  # One of the user's hooks may have renamed the session.
                    with suppress(OrcaError):
                        self.run(*_settings(made[0].pane_id, job_id))
                return made[0].pid
            if "duplicate session" in done.stderr_text:
                raise DuplicateSessionError(session)
            # A server whose last session has just ended hangs up on new clients.
            if "server exited" not in done.stderr_text and "lost server" not in done.stderr_text:
                break
        raise _failure(done)

    def ready_for_input(self, pane: Pane) -> None:
        """Make sure that keys sent to `pane` reach its program, and no other pane's."""
        target = ["-t", pane.pane_id]
        if pane.ignores_input:
            enable = shlex.join(self.argv(["select-pane", "-e", *target]))
            raise TOOL_FAILED("input to the job's pane is turned off", f"Run there: {enable}")
        if pane.is_synchronized:
            # Before tmux 3.0 only windows have options.
            off = [*target, "synchronize-panes", "off"]
            self._first_that_works(["set-option", "-p", *off], ["set-option", "-w", *off])
        if pane.is_in_mode:
            # Before tmux 3.1 copy mode is left with `cancel`, and the other modes with q.
            self._first_that_works(
                ["copy-mode", "-q", *target],
                ["send-keys", "-X", *target, "cancel"],
                ["send-keys", *target, "q"],
            )

    def _first_that_works(self, *commands: Sequence[str]) -> None:
        if all(self._attempt([command]).exit_code for command in commands[:-1]):
            self.run(commands[-1])

    def _attempt(self, commands: Sequence[Sequence[str]], stdin: bytes = b"") -> programs.Finished:
        # A server that we start keeps this environment for every later session of the user's.
        env = login.seed() | {"PATH": programs.widened_path(os.environ.get("PATH", os.defpath))}
        return programs.run(self.argv(*commands), timeout=_SECONDS, env=env, cwd="/", stdin=stdin)


def _settings(target: str, job_id: str) -> list[list[str]]:
    """Return the commands that tag a job's session, and undo what tmux.conf set for it."""
    return [
        ["set-option", "-t", target, JOB_OPTION, job_id],
        ["set-option", "-t", target, "destroy-unattached", "off"],
        ["set-option", "-w", "-t", target, "remain-on-exit", "off"],
        ["set-option", "-s", "exit-unattached", "off"],
    ]


def _parse_panes(text: str) -> list[Pane]:
    """Parse a pane listing, skipping any lines that the user's hooks printed."""
    found = []
    for session_id, pane_id, pid, flags, job_id, session in re.findall(_PANE_LINE, text):
        is_dead, *states = (flag not in ("", "0") for flag in flags.split(","))
        found.append(Pane(session_id, pane_id, int(pid), is_dead, job_id, session, *states))
    return found


def _found_no_session(done: programs.Finished) -> bool:
    signs = ("no server running", "No such file or directory", "no current target")
    return any(sign in done.stderr_text for sign in signs)


def _failure(done: programs.Finished) -> OrcaError:
    return TOOL_FAILED(f"tmux failed: {done.stderr_text}", "Try `tmux ls` on the node.")
