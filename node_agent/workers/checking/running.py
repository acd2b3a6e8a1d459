"""The checking process. It takes the steps that are due for one worker, and then exits."""

import os
import time
from collections.abc import Sequence

from node_agent.jobs import records
from node_agent.jobs.registry import Job
from node_agent.system import failures
from node_agent.system.context import Context, NoPeer
from node_agent.system.store import locks
from node_agent.workers import record, status
from node_agent.workers.checking import fix_rounds
from node_agent.workers.repos import cleanups
from node_agent.workers.results import checks, verifications
from node_agent.workers.results.verify import verify_commit

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 1.0
_AFTER_ERROR_SECONDS = 5.0


class _CalledOffError(BaseException):
    """The worker is being stopped or cleaned up. Nothing may record this as a check's failure."""


class _Interruptible(NoPeer):
    """Ends a running command as a controller does that disconnects."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def receive(self, timeout: float, wake_on: Sequence[int] = ()) -> None:
        super().receive(min(timeout, _POLL_SECONDS), wake_on)
        job = self._job
        if job.has(records.STOP) or locks.is_locked(job.path(checks.GIVE_WAY_LOCK)):
            raise _CalledOffError


def run(job_directory: str, lock_fd: int) -> None:
    """Work until no step is due. `lock_fd` holds the lock that keeps other checkers away."""
    job = Job(job_directory)
    os.set_inheritable(lock_fd, False)
    try:
        while _take_step(job):
            pass
    except _CalledOffError:
        return
    except Exception as error:  # A full disk, perhaps.
        failures.explain(error)
        time.sleep(_AFTER_ERROR_SECONDS)  # With the lock held, so that successors do not spin.
        return
    os.close(lock_fd)
    # A step may have become due just now, when whoever saw that could not get the lock.
    status.start_due_check(job)


def _take_step(job: Job) -> bool:
    """Return False if no step is due."""
    plan, found = checks.read(job), status.of(job)
    step = checks.next_step(job, plan, found) if plan else None
    if plan is None or step is None:
        return False
    context = Context(plan.settings, _Interruptible(job))
    context.peer.receive(0)
    if step == "fix":
        if not fix_rounds.advance(job, plan, found, context):
            time.sleep(_RETRY_SECONDS)
    elif locks.is_locked(cleanups.verify_lock(job.session)):
        time.sleep(_POLL_SECONDS)  # A `collect --verify` may be about to store this very result.
    else:
        assert found.tip_sha is not None
        _verify(job, found.tip_sha, plan, context)
    return True


def _verify(job: Job, commit: str, plan: checks.Checks, context: Context) -> None:
    try:
        verify_commit(job, record.require(job), commit, context, setup_command=plan.setup_command)
    except Exception as error:
        verifications.store_error(job, commit, failures.explain(error).message)
