"""Runners start, judge, stop and attach to jobs. Nothing above this package knows how."""

from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import LocalRunner, Runner, Terminal
from node_agent.jobs.runners.tmux.runner import TmuxRunner


def for_launch() -> LocalRunner:
    """Choose the runner for a new job on this host."""
    return TmuxRunner()


def of(job: Job) -> Runner:
    """Return the runner that a job was launched with.

    Decide by the job's directory alone, because a job with damaged records must still be stopped.
    """
    if job.is_on_cluster:
        from node_agent.jobs.runners.slurm.runner import SlurmRunner

        return SlurmRunner()
    return TmuxRunner()


def terminal_of(job: Job) -> Terminal:
    return of(job).terminal(job)
