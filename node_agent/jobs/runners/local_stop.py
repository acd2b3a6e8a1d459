"""Ending a job that has started on this host, and seeing that its end is recorded."""

import signal
import time
from contextlib import suppress

from node_agent.jobs import ending, job_processes, records, signalling
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import processes
from node_agent.system.process.sweep import Swept, sweep
from node_agent.system.store import disk

_SUPERVISOR_SECONDS = 6


def end_job(job: Job, grace: float, signal_number: int) -> Swept:
    """End whatever is left of the job. Unless there are `survivors`, write its exit record."""
    swept = signalling.end_processes(job, grace, signal_number)
    supervisor = job_processes.supervisor_pin(job)
    deadline = time.monotonic() + _SUPERVISOR_SECONDS
    # The supervisor stays while it has children, so it knows of any that our scan missed.
    while supervisor and not swept.survivors and not processes.await_end(supervisor, 0.3):
        if time.monotonic() >= deadline:
            break
        swept = swept.followed_by(sweep(signalling.processes_to_end(job), 0, send_term=False))
    if not swept.survivors:
        with suppress(OSError):  # On a full disk the supervisor stays, and records it later.
            _set_aside_damaged_exit(job)
            ending.finish_unsupervised(job, stopped_on_purpose=True)
            if supervisor:
                processes.send(supervisor, signal.SIGKILL)
    return swept


def _set_aside_damaged_exit(job: Job) -> None:
    try:
        job.read(records.EXIT, records.ExitRecord)
    except OrcaError:
        disk.rename(job.path(records.EXIT), job.path(f"{records.EXIT}.damaged"))
