"""Stopping one of our jobs, whichever runner runs it."""

import signal

from node_agent.jobs import runners, state
from node_agent.jobs.registry import Job
from node_agent.system.process.sweep import Swept


def stop(job: Job, grace: float, signal_number: int = signal.SIGTERM) -> Swept:
    """End whatever is left of the job, even if the job itself has ended already."""
    state.refuse_later_release(job)
    return runners.of(job).stop(job, grace, signal_number)
