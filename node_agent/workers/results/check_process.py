"""Starting the process that checks a worker, and making it give way to a cleanup."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from node_agent.jobs.registry import Job
from node_agent.system.process import background
from node_agent.system.store import locks
from node_agent.workers.results import checks

_GIVE_WAY_SECONDS = 60


def start(job: Job) -> None:
    """Start the process, unless it runs. If that fails, the next look at the worker tries again."""
    with suppress(OSError), open(job.path(checks.RUNNING_LOCK), "ab") as lock:
        # The child inherits the lock, so no second one is started while the first starts up.
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if locks.is_locked(job.path(checks.GIVE_WAY_LOCK)):
            return
        background.start("check", job.directory, tag=tag_of(job), lock_fd=lock.fileno())


def tag_of(job: Job) -> str:
    """Return the process's own tag."""
    return f"check:{job.id}"


def is_running(job: Job) -> bool:
    return locks.is_locked(job.path(checks.RUNNING_LOCK))


@contextmanager
def suspended(job: Job) -> Iterator[None]:
    """End a check that is under way, and let none start during the block."""
    if not job.has(checks.FILE):
        yield
        return
    with (
        locks.locked(job.path(checks.GIVE_WAY_LOCK), _GIVE_WAY_SECONDS),
        locks.locked(job.path(checks.RUNNING_LOCK), _GIVE_WAY_SECONDS),
    ):
        yield
