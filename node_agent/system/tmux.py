"""The user's default tmux server. A session is ours only if it carries the job's id."""

import os
from collections.abc import Sequence

from msgspec import Struct

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.system import login, programs

JOB_OPTION = "@remote_fleet_job_id"
_SECONDS = 20
_START_TRIES = 4


class Pane(Struct):
    session_id: str
    pane_id: str
    pid: int
    is_dead: bool
    job_id: str
    session: str


class DuplicateSessionError(Exception):
    pass


class Tmux:
    def __init__(self, program: str | None, socket: str | None = None) -> None:
        self.program = programs.require(program or "tmux")
        self._argv = [self.program, "-u", *(["-S", socket] if socket else [])]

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
        """With no server there are none, which proves nothing: its socket may have been deleted."""
        shape = f"#{{session_id}} #{{pane_id}} #{{pane_pid}} #{{pane_dead}} #{{{JOB_OPTION}}}:#S"
        done = self._attempt([["list-panes", "-a", "-F", shape]])
        if done.exit_code:
            absent = ("no server running", "No such file or directory", "no current target")
            if any(sign in done.complaint for sign in absent):
                return []
            raise _failure(done)
        found = []
        for line in done.text.splitlines():
            session_id, pane_id, pid, dead, names = line.split(" ", 4)
            job_id, _, session = names.rpartition(":")
            found.append(Pane(session_id, pane_id, int(pid), dead == "1", job_id, session))
        return found

    def start(self, session: str, job_id: str, argv: list[str]) -> int:
        """Start `argv`, with no shell, in a new tagged session. Returns its pid."""
        target = ["-t", f"={session}:"]
        creation = ["new-session", "-d", "-s", session, "-x", "200", "-y", "50", "-c", "/"]
        commands = [
            [*creation, "-P", "-F", "#{pane_pid}", "--", *argv],
            ["set-option", *target, JOB_OPTION, job_id],
            # The user's tmux.conf applies to our sessions too.
            ["set-option", *target, "destroy-unattached", "off"],
            ["set-option", "-w", *target, "remain-on-exit", "off"],
            ["set-option", "-s", "exit-unattached", "off"],
        ]
        for _ in range(_START_TRIES):
            done = self._attempt(commands)
            if pids := [word for word in done.text.split("\n") if word.isdecimal()]:
                return int(pids[-1])
            if "duplicate session" in done.complaint:
                raise DuplicateSessionError(session)
            # A server whose last session has just ended hangs up on new clients.
            if "server exited" not in done.complaint and "lost server" not in done.complaint:
                break
        raise _failure(done)

    def _attempt(self, commands: Sequence[Sequence[str]], stdin: bytes = b"") -> programs.Finished:
        # A server that we start keeps this environment for every later session of the user's.
        env = login.seed() | {"PATH": programs.widened_path(os.environ.get("PATH", os.defpath))}
        return programs.run(self.argv(*commands), timeout=_SECONDS, env=env, cwd="/", stdin=stdin)


def _failure(done: programs.Finished) -> OrcaError:
    return TOOL_FAILED(f"tmux failed: {done.complaint}", "Try `tmux ls` on the node.")
