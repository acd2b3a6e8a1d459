"""The jobs of this host, and of its cluster if it has one.

Each has `jobs/<id>/`, and `archive/<session>/<id>/` for those that ended long ago.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

from node_agent.jobs import records
from node_agent.protocol.errors import STATE_UNREADABLE, OrcaError
from node_agent.protocol.jobs import check_session
from node_agent.protocol.names import STAMP_LENGTH, is_job_id
from node_agent.system.store import cluster, durable, host, locks

_ADMISSION_SECONDS = 100


class Job:
    """A job's directory.

    The session's name comes from the directory's, so a job with damaged records still holds it.
    """

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.id = os.path.basename(directory)
        self.session = session_of(self.id)
        # Holds API keys. It is deleted when the job ends.
        self.private_dir = f"{directory}/private"

    @property
    def is_on_cluster(self) -> bool:
        """Whether Slurm runs it. Then the processes in its records are a compute node's."""
        return cluster.holds(self.directory)

    @property
    def state_dir(self) -> str:
        return cluster.required_state_dir() if self.is_on_cluster else host.state_dir()

    def path(self, name: str) -> str:
        return f"{self.directory}/{name}"

    def has(self, name: str) -> bool:
        try:
            os.stat(self.path(name))
        except FileNotFoundError:
            return False
        return True

    def read(self, name: str, kind: type[durable.StoredRecord]) -> durable.StoredRecord | None:
        return durable.read_record(self.path(name), kind)

    def try_read(self, name: str, kind: type[durable.StoredRecord]) -> durable.StoredRecord | None:
        """Like `read`, but None for a damaged record too. Use it where we can do without one."""
        with suppress(OrcaError):
            return self.read(name, kind)
        return None

    @cached_property
    def record(self) -> records.JobRecord:
        found = self.read(records.JOB, records.JobRecord)
        if found is None:
            raise STATE_UNREADABLE(f"{self.path(records.JOB)} is missing")
        return found


def jobs_dir(state_dir: str | None = None) -> str:
    """Return the directory of the jobs in `state_dir`, which is this host's unless given."""
    return f"{state_dir or host.state_dir()}/jobs"


def archive_dir(state_dir: str) -> str:
    return f"{state_dir}/archive"


def archived_directory(state_dir: str, job_id: str) -> str:
    return f"{archive_dir(state_dir)}/{session_of(job_id)}/{job_id}"


def default_log_path(job: Job) -> str:
    return f"{job.state_dir}/logs/{job.id}.log"


@contextmanager
def admission() -> Iterator[None]:
    """Lock names, leases, memory and GPUs. Take this lock before any repository's."""
    with ExitStack() as held:
        held.enter_context(locks.locked(f"{host.state_dir()}/admission.lock", _ADMISSION_SECONDS))
        if shared := cluster.state_dir():
            held.enter_context(cluster.locked(f"{shared}/admission.lock", _ADMISSION_SECONDS))
        yield


def new_id(session: str) -> str:
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(seconds))
    # With the microseconds first, ids sort by age within a second too.
    return f"{session}-{stamp}-{microseconds:05x}{os.urandom(2).hex()[:3]}"


def session_of(job_id: str) -> str:
    return job_id[: -STAMP_LENGTH - 1]


def stamp_of(job_id: str) -> str:
    """Return the end of a job's id, which sorts by age."""
    return job_id[-STAMP_LENGTH:]


def directories(*parents: str) -> list[Job]:
    """List the job directories in `parents`, newest first, including those with no record yet."""
    paths = (
        f"{parent}/{name}"
        for parent in parents
        for name in durable.list_directory(parent)
        if session_of(name)
    )
    return [Job(path) for path in sorted(paths, key=stamp_of, reverse=True)]


def unarchived() -> list[Job]:
    """Like `directories`, for the jobs of this host and of its cluster that are not archived."""
    return directories(*map(jobs_dir, cluster.state_dirs()))


def archived_sessions() -> set[str]:
    archives = map(archive_dir, cluster.state_dirs())
    return {session for archive in archives for session in durable.list_directory(archive)}


def archived(session: str) -> list[Job]:
    """List the archived jobs of a name, newest first."""
    return directories(*(f"{archive_dir(place)}/{session}" for place in cluster.state_dirs()))


def current() -> list[Job]:
    """List every job that is not archived, newest first."""
    return [job for job in unarchived() if job.has(records.JOB)]


def unfinished() -> list[Job]:
    """List the jobs with no exit record, newest first. `state.judge` tells if each still runs."""
    return [job for job in unarchived() if not job.has(records.EXIT) and job.has(records.JOB)]


def named(session: str) -> list[Job]:
    """List every job of exactly this name, archived or not: unfinished first, then newest first.

    If there is none and `session` is a job id, list that one job.
    """
    check_session(session, new=False)
    found = [job for job in unarchived() if job.session == session and job.has(records.JOB)]
    found.sort(key=lambda job: job.has(records.EXIT))
    # On a disk that ignores case, `Fix` and `fix` share that directory.
    found += [job for job in archived(session) if job.session == session]
    if found or not is_job_id(session):
        return found
    places = (
        directory
        for place in cluster.state_dirs()
        for directory in (f"{jobs_dir(place)}/{session}", archived_directory(place, session))
    )
    return [job for job in map(Job, places) if job.has(records.JOB)]
