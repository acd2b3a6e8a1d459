"""Stopping a job on this host. It works even if tmux has gone."""

import signal
import time

from node_agent.jobs import handshake, records, signalling
from node_agent.jobs.registry import Job
from node_agent.jobs.runners import local_stop
from node_agent.jobs.runners.tmux import judging
from node_agent.protocol.errors import LOCK_BUSY
from node_agent.system.process import processes
from node_agent.system.process.sweep import Swept, sweep
from node_agent.system.store import locks

_LAUNCH_SECONDS = 15


def stop(job: Job, grace: float, signal_number: int) -> Swept:
    """End whatever is left of the job. Unless there are `survivors`, write its exit record."""
    swept = _interrupt_launch(job, grace)
    if judging.judge(job).abandoned or not job.has(records.JOB):
        return swept
    return swept.followed_by(local_stop.end_job(job, grace, signal_number))


def _interrupt_launch(job: Job, grace: float) -> Swept:
    """Wait for a launch in progress. Ending its setup command makes it fail and undo itself."""
    swept = Swept()
    seconds_left = float(_LAUNCH_SECONDS)
    while _is_being_prepared(job) or judging.judge(Job(job.directory)).starting:
        if seconds_left <= 0:
            return swept.followed_by(_cancel_launch(job, grace))
        began = time.monotonic()
        found = (
            sweep(signalling.processes_to_end(job), grace) if _is_being_prepared(job) else Swept()
        )
        swept = swept.followed_by(found)
        time.sleep(0.1)
        if not found.ended:  # The grace period of a setup command does not count.
            seconds_left -= time.monotonic() - began
    return swept


def _is_being_prepared(job: Job) -> bool:
    return locks.is_locked(job.path(records.LAUNCH_LOCK)) and not job.has(records.SUPERVISOR)


def _cancel_launch(job: Job, grace: float) -> Swept:
    """Give up waiting for a launcher or a supervisor that is frozen, or stuck on a disk."""
    if not job.has(records.JOB):
        return Swept()
    if handshake.prevent_start(job):
        lock = job.path(records.LAUNCH_LOCK)
        pids = " ".join(map(str, processes.with_file_open(lock)))
        way_out = f"run `kill -KILL {pids}` on the node" if pids else f"end what locks {lock}"
        raise LOCK_BUSY(
            f"{job.session} is cancelled and will not start, but its launcher has not finished"
            f" within {_LAUNCH_SECONDS} s, and still holds the name",
            f"It tidies up when it continues. If it is stuck, {way_out}, and repeat the stop.",
        )
    signalling.record_stop(job, grace)
    known = signalling.processes_to_end(job)
    known.look()  # Its login shell can be found only as its child.
    if known.reaper:
        processes.send(known.reaper, signal.SIGKILL)
    return sweep(known, grace)
