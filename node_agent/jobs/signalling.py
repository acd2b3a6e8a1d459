"""Ending a job's processes on this host. Both a stop and the job's own supervisor do it.

It needs no runner: the job's records and its tag prove which processes are the job's.
"""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from node_agent.jobs import job_processes, records
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import processes
from node_agent.system.process.ownership import Ownership
from node_agent.system.process.signal_order import SignalOrder
from node_agent.system.process.sweep import Swept, sweep
from node_agent.system.store import durable

# Tells the supervisor of a stop even when the disk is too full for stop.json.
NOTICE = signal.SIGUSR1


def end_processes(
    job: Job,
    grace: float,
    signal_number: int | None = None,
    pause: Callable[[float], object] = time.sleep,
) -> Swept:
    """Record the stop and end the job's processes.

    With no `signal_number`, finish the stop that is already on record.
    """
    is_first = record_stop(job, grace)
    known = processes_to_end(job)
    if known.reaper:
        for number in (NOTICE, signal.SIGCONT):
            processes.send(known.reaper, number)
    if job.has(records.EXIT):
        return sweep(known, grace, order=SignalOrder(signal_number or signal.SIGTERM), pause=pause)
    grace_ends_at = time.time() + grace

    def record_progress(order: SignalOrder) -> None:
        with suppress(OSError, OrcaError):
            progress = records.SignalsRecord(order, grace_ends_at)
            durable.write_json(job.path(records.SIGNALS), progress, sync=False)

    order = _order_to_follow(job, signal_number, is_first)
    if order is None:
        return sweep(known, grace, send_term=False, pause=pause)
    return sweep(known, grace, order=order, on_progress=record_progress, pause=pause)


def end_leftovers(job: Job, grace: float, pause: Callable[[float], object]) -> Swept:
    """End the processes of a job that has failed, without recording that anyone stopped it."""
    return sweep(processes_to_end(job), grace, pause=pause)


def record_stop(job: Job, grace: float) -> bool:
    """Write stop.json, and return True, unless another process is already stopping the job."""
    me = processes.pin_of(os.getpid())
    earlier = job.try_read(records.STOP, records.StopRecord)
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
    earlier = job.try_read(records.SIGNALS, records.SignalsRecord)
    if earlier and signal_number not in (None, earlier.order.number):
        return SignalOrder(signal_number or signal.SIGTERM)
    if not is_first:
        return None
    if earlier and (signal_number is None or time.time() < earlier.grace_ends_at):
        return earlier.order
    return SignalOrder(signal_number or signal.SIGTERM)


def processes_to_end(job: Job) -> Ownership:
    """Return the job's processes, without those that other jobs have recorded."""
    known = job_processes.of(job)
    known.foreign = job_processes.pins_of_others(job)
    return known
