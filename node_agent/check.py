"""The entry point of the process that checks a finished worker."""

from node_agent.events import recording
from node_agent.jobs.registry import Job
from node_agent.workers.checking import running


def check(job_directory: str, lock_fd: int) -> None:
    running.run(job_directory, lock_fd)
    # The worker's supervisor may have gone by now.
    recording.record_job(Job(job_directory), recording.PATIENT_SECONDS)
