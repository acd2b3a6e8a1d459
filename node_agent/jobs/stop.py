"""Stopping one of our jobs. It needs no tmux: the proof is in the job's records and its tag."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from node_agent.jobs import ending, records, state, undo
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import LOCK_BUSY, OrcaError
from node_agent.system.process import processes
from node_agent.system.process.ownership import Claim
from node_agent.system.process.signal_order import SignalOrder
from node_agent.system.process.sweep import Swept, sweep
from node_agent.system.store import disk, durable, locks

# Tells the supervisor of a stop even when the disk is too full for stop.json.
NOTICE = signal.SIGUSR1
_SUPERVISOR_SECONDS = 6
_LAUNCH_SECONDS = 15


def stop(job: Job, grace: float, signal_number: int = signal.SIGTERM) -> Swept:
    """End whatever is left of the job, ended or not. With no `survivors`, it has an exit record."""
    state.refuse_later_release(job)
    swept = _interrupt_launch(job, grace)
    if state.judge(job).abandoned or not job.has(records.JOB):
        return swept
    swept = swept.followed_by(end_processes(job, grace, signal_number))
    supervisor = state.supervisor_pin(job)
    deadline = time.monotonic() + _SUPERVISOR_SECONDS
    # It stays while it has children, and so sees one that is too quick for a scan.
    while supervisor and not swept.survivors and not processes.await_end(supervisor, 0.3):
        if time.monotonic() >= deadline:
            break
        swept = swept.followed_by(sweep(_claim(job), 0, send_term=False))
    if not swept.survivors:
        with suppress(OSError):  # On a full disk the supervisor stays, and records it later.
            _set_aside_damaged_exit(job)
            ending.finish_unsupervised(job, stopped_on_purpose=True)
            if supervisor:
                processes.send(supervisor, signal.SIGKILL)
    return swept


def end_processes(
    job: Job,
    grace: float,
    signal_number: int | None = None,
    pause: Callable[[float], object] = time.sleep,
) -> Swept:
    """Record the stop and sweep the job. With no `signal_number`, finish the stop on record."""
    is_first = _record_stop(job, grace)
    claim = _claim(job)
    if claim.reaper:
        for number in (NOTICE, signal.SIGCONT):
            processes.send(claim.reaper, number)
    if job.has(records.EXIT):
        return sweep(claim, grace, order=SignalOrder(signal_number or signal.SIGTERM), pause=pause)
    grace_ends_at = time.time() + grace

    def record_progress(order: SignalOrder) -> None:
        with suppress(OSError, OrcaError):
            progress = records.SignalsRecord(order, grace_ends_at)
            durable.write_json(job.path(records.SIGNALS), progress, sync=False)

    order = _order_to_follow(job, signal_number, is_first)
    if order is None:
        return sweep(claim, grace, send_term=False, pause=pause)
    return sweep(claim, grace, order=order, on_progress=record_progress, pause=pause)


def end_remains(job: Job, grace: float, pause: Callable[[float], object]) -> Swept:
    """Sweep a job that has failed, without recording that anyone stopped it."""
    return sweep(_claim(job), grace, pause=pause)


def _record_stop(job: Job, grace: float) -> bool:
    """Write stop.json, and return True, unless another process is already stopping the job."""
    me = processes.pin_of(os.getpid())
    earlier = state.readable(job, records.STOP, records.StopRecord)
    is_first = earlier is None or earlier.by == me or not processes.is_alive(earlier.by)
    if is_first and not job.has(records.EXIT):
        try:
            request = records.StopRecord(me, grace)
            exclusive = not job.has(records.STOP)
            durable.write_json(job.path(records.STOP), request, exclusive=exclusive, sync=False)
        except FileExistsError:
            is_first = False
        except OSError:
            pass  # A job that fills the disk must still be stoppable.
    return is_first


def _order_to_follow(job: Job, signal_number: int | None, is_first: bool) -> SignalOrder | None:
    """Return the signals that are ours to send, or None if another stop is sending them.

    The same signal is never sent twice in one grace period, since the second can break off the
    checkpoint that the first one began.
    """
    earlier = state.readable(job, records.SIGNALS, records.SignalsRecord)
    if earlier and signal_number not in (None, earlier.order.number):
        return SignalOrder(signal_number or signal.SIGTERM)
    if not is_first:
        return None
    if earlier and (signal_number is None or time.time() < earlier.grace_ends_at):
        return earlier.order
    return SignalOrder(signal_number or signal.SIGTERM)


def _claim(job: Job) -> Claim:
    claim = state.claim(job)
    claim.foreign = state.pins_of_others(job)
    return claim


def _interrupt_launch(job: Job, grace: float) -> Swept:
    """Wait for a launch in progress. One whose setup command is ended fails, and undoes itself."""
    swept = Swept()
    seconds_left = float(_LAUNCH_SECONDS)
    while _is_being_prepared(job) or state.judge(Job(job.directory)).starting:
        if seconds_left <= 0:
            return swept.followed_by(_cancel_launch(job, grace))
        began = time.monotonic()
        found = sweep(_claim(job), grace) if _is_being_prepared(job) else Swept()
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
    if undo.prevent_start(job):
        lock = job.path(records.LAUNCH_LOCK)
        pids = " ".join(map(str, processes.with_file_open(lock)))
        way_out = f"run `kill -KILL {pids}` on the node" if pids else f"end what locks {lock}"
        raise LOCK_BUSY(
            f"{job.session} is cancelled and will not start, but its launcher has not finished"
            f" within {_LAUNCH_SECONDS} s, and still holds the name",
            f"It tidies up when it continues. If it is stuck, {way_out}, and repeat the stop.",
        )
    _record_stop(job, grace)
    claim = _claim(job)
    claim.look()  # Its login shell is known only as its child.
    if claim.reaper:
        processes.send(claim.reaper, signal.SIGKILL)
    return sweep(claim, grace)


def _set_aside_damaged_exit(job: Job) -> None:
    try:
        job.read(records.EXIT, records.ExitRecord)
    except OrcaError:
        disk.rename(job.path(records.EXIT), job.path(f"{records.EXIT}.damaged"))
