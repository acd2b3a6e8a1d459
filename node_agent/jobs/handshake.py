"""How a launcher and a supervisor agree on whether a job has started.

Only one process can create supervisor.json: a supervisor, which then starts the job, or someone
who cancels the launch.
"""

from contextlib import suppress

from node_agent.jobs import records
from node_agent.jobs.registry import Job
from node_agent.system.process import login
from node_agent.system.store import durable, locks

# How long a supervisor may take to report the start of its job.
START_SECONDS = 2 * login.LOGIN_SECONDS + 10


def is_abandoned(job: Job) -> bool:
    """Return whether the job's launcher has gone without starting anything."""
    if locks.is_locked(job.path(records.LAUNCH_LOCK)):
        return False
    if job.has(records.EXIT):
        return False
    if start := job.read(records.START, records.StartRecord):
        return start.main is None
    if not job.has(records.JOB):
        return True
    supervisor = job.read(records.SUPERVISOR, records.SupervisorRecord)
    return supervisor is None or supervisor.pin is None


def start_is_reported(job: Job) -> bool:
    """Return whether the supervisor has reported on the job's start.

    If the disk has no room for start.json, it reports by locking supervisor.json.
    """
    return job.has(records.START) or locks.is_locked(job.path(records.SUPERVISOR))


def prevent_start(job: Job) -> bool:
    """Keep any supervisor from starting the job. Return False if one has, or still may."""
    with suppress(FileExistsError):
        nobody = records.SupervisorRecord(pin=None)
        durable.write_json(job.path(records.SUPERVISOR), nobody, exclusive=True)
    supervisor = job.read(records.SUPERVISOR, records.SupervisorRecord)
    start = job.read(records.START, records.StartRecord)
    return not (supervisor and supervisor.pin) or (start is not None and start.main is None)
