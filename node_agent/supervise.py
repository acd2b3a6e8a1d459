"""The supervisor's entry point. It supplies the watcher that a worker needs and a job does not."""

import os

from node_agent.jobs.registry import Job
from node_agent.jobs.supervisor import supervising
from node_agent.jobs.supervisor.watcher import Watcher


def supervise(spec_path: str) -> None:
    supervising.supervise(spec_path, _watcher_for)
    # A stop waits for our exit, and there is nothing left to flush.
    os._exit(0)


def _watcher_for(job: Job) -> Watcher:
    from node_agent.workers.agents import watchers
    from node_agent.workers.results import changed_files

    return watchers.for_worker(job, on_tick=changed_files.Refresher(job).tick)
