"""Other people's work on each node: processes and tmux sessions that record every signal."""

from contextlib import suppress

import psutil

from campaign import processes
from tests.support import outside
from tests.support.waiting import wait_until

# What the kernel sends to a pane when the campaign itself kills the tmux server.
_HANG_UP = {"SIGHUP 0", "SIGCONT 0"}


class Bystander:
    """It is made to look like the job `session`, as far as that can be done without being it."""

    def __init__(self, world, node, session, in_tmux):
        self._node, self._boot = node, node.boot_id
        self._name = f"{session}-mine" if in_tmux else None
        self._log = node.directory / f"bystander-{in_tmux}"
        self._log.write_text("")
        argv = [outside.PYTHON, "-IS", world.programs / "bystander.py", self._log, session]
        if in_tmux:
            start = ("tmux", "new-session", "-d", "-s", self._name, *argv)
            # A server whose last session has just ended hangs up on new clients.
            wait_until(lambda: not node.run(*start, code=None).returncode)
        else:
            tag = {"ORCA_JOB_ID": f"{session}-20010101T000000Z-00000000"}
            self._child = node.start(*argv, env=tag, stdin=None, stdout=None, stderr=None)
        self._process = psutil.Process(int(wait_until(self._log.read_text)))

    def harms(self, tmux_was_killed):
        signals = self._log.read_text().splitlines()[1:]
        was_rebooted = self._node.boot_id != self._boot
        excused = _HANG_UP if (tmux_was_killed or was_rebooted) and self._name else set()
        if was_rebooted:  # A tmux server wakes the panes that a reboot has stopped before it.
            excused = excused | {line for line in signals if line.startswith("SIGCONT")}
        found = [f"got {line} (signal, sender)" for line in signals if line not in excused]
        if not (was_rebooted or self._is_unharmed()):
            found.append("was killed or stopped")
        if self._name and not (tmux_was_killed or was_rebooted):
            asked = self._node.run("tmux", "has-session", "-t", f"={self._name}", code=None)
            found += ["lost its session"] * bool(asked.returncode)
        return [f"{self._name or 'a process'} on {self._node.name} {harm}" for harm in found]

    def leave(self):
        if self._is_unharmed():
            processes.kill(self._node, self._process.pid)
        if not self._name:
            self._child.wait()

    def _is_unharmed(self):
        with suppress(psutil.NoSuchProcess):
            dead = (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED)
            return self._process.is_running() and self._process.status() not in dead
        return False
