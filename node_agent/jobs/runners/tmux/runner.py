"""The tmux runner. Only `judging` is loaded at once, to keep `status` quick to start."""

from typing import TYPE_CHECKING

from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import LocalRunner, Terminal
from node_agent.jobs.runners.tmux import judging
from node_agent.jobs.verdicts import Verdict
from node_agent.protocol.frames import NodeSettings
from node_agent.system.tools.tmux import Tmux

if TYPE_CHECKING:
    from node_agent.system.process.sweep import Swept


class TmuxRunner(LocalRunner):
    def require_program(self, settings: NodeSettings) -> str:
        return Tmux(settings.tmux).program

    def start(self, job: Job, settings: NodeSettings) -> bool:
        from node_agent.jobs.runners.tmux import sessions

        return sessions.start_supervisor(job, Tmux(settings.tmux))

    def judge(self, job: Job) -> Verdict:
        return judging.judge(job)

    def stop(self, job: Job, grace: float, signal_number: int) -> "Swept":
        from node_agent.jobs.runners.tmux import stopping

        return stopping.stop(job, grace, signal_number)

    def terminal(self, job: Job) -> Terminal:
        from node_agent.jobs.runners.tmux.terminal import TmuxTerminal

        return TmuxTerminal(job)
