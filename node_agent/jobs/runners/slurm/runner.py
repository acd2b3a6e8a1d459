"""The Slurm runner. Its jobs are made on the compute node, by `queue/slurm/task.py`."""

from typing import TYPE_CHECKING

from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import Runner, Terminal
from node_agent.jobs.runners.slurm import judging
from node_agent.jobs.verdicts import Verdict
from node_agent.protocol.jobs import NO_TERMINAL

if TYPE_CHECKING:
    from node_agent.system.process.sweep import Swept


class SlurmRunner(Runner):
    def judge(self, job: Job) -> Verdict:
        return judging.judge(job)

    def stop(self, job: Job, grace: float, signal_number: int) -> "Swept":
        from node_agent.jobs.runners.slurm import stopping

        return stopping.stop(job, grace, signal_number)

    def terminal(self, job: Job) -> Terminal:
        if job.record.kind == "worker":
            from node_agent.jobs.runners.tmux.terminal import TmuxTerminal

            return TmuxTerminal(job)  # Its keys and screen can be reached only on its compute node.
        raise NO_TERMINAL(
            f"{job.session} is a batch job of Slurm, and has no terminal",
            f"Follow its output with: orca-ctl logs {job.session} --follow",
        )
