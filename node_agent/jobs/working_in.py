"""Finding the live jobs that work where some files have changed."""

import os
from collections.abc import Collection
from contextlib import suppress

import psutil

from node_agent.jobs import job_processes, records, registry, state
from node_agent.jobs.registry import Job
from node_agent.system.process import processes
from node_agent.system.store import paths


def sessions_affected_by(changed_directories: Collection[str]) -> list[str]:
    """List the live jobs that work in one of these directories, or above one."""
    return [
        job.session
        for job in registry.unfinished()
        if any(_covers(own, changed_directories) for own in _working_directories(job))
        and state.judge(job).is_live
    ]


def _working_directories(job: Job) -> set[str]:
    """Return the job's workdir, and any directory that its processes have changed to."""
    record = job.try_read(records.JOB, records.JobRecord)
    found = {os.path.realpath(record.workdir)} if record else set()
    known = job_processes.of(job)
    for pin in (known.main, *known.recorded):
        if pin and processes.is_alive(pin):
            with suppress(psutil.Error):
                found.add(psutil.Process(pin.pid).cwd())
    return found


def _covers(directory: str, others: Collection[str]) -> bool:
    # Jobs start in the home by default, which says nothing about the projects below it.
    if directory in ("/", "", os.path.realpath(paths.home())):
        return directory in others
    return any(f"{other}/".startswith(f"{directory}/") for other in others)
