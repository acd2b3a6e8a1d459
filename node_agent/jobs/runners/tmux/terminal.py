"""A running job's tmux pane."""

import os

from node_agent.jobs import job_processes, records
from node_agent.jobs.runners.base import Terminal
from node_agent.protocol.jobs import NO_TERMINAL
from node_agent.system.process import processes
from node_agent.system.tools.tmux import Tmux


class TmuxTerminal(Terminal):
    def paste(self, text: str) -> None:
        tmux, pane = self._pane(for_input=True)
        buffer = f"orca-{os.urandom(6).hex()}"
        tmux.run(
            ["load-buffer", "-b", buffer, "-"],
            ["paste-buffer", "-p", "-r", "-d", "-b", buffer, "-t", pane],
            stdin=text.encode(),
        )

    def press(self, *keys: str) -> None:
        tmux, pane = self._pane(for_input=True)
        tmux.run(["send-keys", "-t", pane, "--", *keys])

    def require_input(self) -> None:
        self.press("")

    def screen(self) -> str:
        tmux, pane = self._pane()
        lines = tmux.run(["capture-pane", "-p", "-J", "-t", pane]).split("\n")
        return "\n".join(line.rstrip() for line in lines).strip("\n")

    def coloured_screen(self) -> str:
        tmux, pane = self._pane()
        return tmux.run(["capture-pane", "-p", "-e", "-t", pane])

    def attach_argv(self) -> list[str]:
        tmux, pane = self._pane()
        return tmux.argv(["attach-session", "-t", pane])

    def _pane(self, *, for_input: bool = False) -> tuple[Tmux, str]:
        job = self._job
        found = job.read(records.SUPERVISOR, records.SupervisorRecord)
        pin = job_processes.supervisor_pin(job)
        if found and pin and processes.is_alive(pin):
            tmux = Tmux(job.record.runner_program, found.tmux_socket)
            # A new server numbers its panes from 0 again.
            for pane in tmux.panes():
                if pane.pid == pin.pid and not pane.is_dead:
                    if for_input:
                        tmux.ready_for_input(pane)
                    return tmux, pane.pane_id
        raise NO_TERMINAL(
            f"{job.session} has no terminal: it has ended, or its tmux session is gone",
            f"Its output is in: orca-ctl logs {job.session}",
        )
