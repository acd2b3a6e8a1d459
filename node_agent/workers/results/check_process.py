"""Starting the process that checks a worker, and making it give way to a cleanup."""

import fcntl
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from node_agent.jobs.registry import Job
from node_agent.system.process.ownership import TAG
from node_agent.system.store import build, locks
from node_agent.workers.results import checks

_OF_THE_CALLERS_TERMINAL = ("TMUX", "TMUX_PANE", "STY")
_GIVE_WAY_SECONDS = 60


def start(job: Job) -> None:
    """Start the process, unless it runs. If that fails, the next look at the worker tries again."""
    with suppress(OSError), open(job.path(checks.RUNNING_LOCK), "ab") as lock:
        # The child inherits the lock, so no second one is started while the first starts up.
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if locks.is_locked(job.path(checks.GIVE_WAY_LOCK)):
            return
        env = {k: v for k, v in os.environ.items() if k not in _OF_THE_CALLERS_TERMINAL}
        child = subprocess.Popen(
            [*build.entry_argv("check"), job.directory, str(lock.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock.fileno()],
            cwd="/",
            env=env | {TAG: tag_of(job)},
            start_new_session=True,
        )
        # A connection can outlive the child, which would then stay as a zombie.
        threading.Thread(target=child.wait, daemon=True).start()


def tag_of(job: Job) -> str:
    """Return the process's own tag, so that it is not taken for one that a job has left behind."""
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
