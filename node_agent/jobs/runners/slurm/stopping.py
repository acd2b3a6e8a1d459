"""Stopping a cluster's job from another host.

The request is a file, which the compute node carries out as a local `stop` would. So the grace
period is not cut to the site's KillWait, and it works while Slurm's controller is down.
"""

import signal
import time
from collections.abc import Callable

from node_agent.jobs import records
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.slurm import judging, listing, sbatch, site
from node_agent.protocol.jobs import SURVIVORS
from node_agent.protocol.run import ProcessInfo
from node_agent.system.process.sweep import KILL_SECONDS, Swept
from node_agent.system.store import durable

_POLL_SECONDS = 0.1
_ANSWER_SECONDS = 15
_REPORT_SECONDS = 3
# Slurm's usual KillWait, and then one look at its listing.
_CANCEL_SECONDS = 65


def stop(job: Job, grace: float, signal_number: int) -> Swept:
    """Ask the compute node to stop the job. If it does not, have Slurm cancel the job."""

    def has_ended() -> bool:
        return judging.has_now(job, records.EXIT) or not job.has(records.JOB)

    def report() -> records.StopReport | None:
        found = job.try_read(records.STOP_REPORT, records.StopReport)
        return found if found and found.requested_at == request.requested_at else None

    if not judging.judge(job).is_live:
        return Swept()
    request = records.StopRequest(
        requested_at=time.time(), grace_seconds=grace, signal=signal.Signals(signal_number).name[3:]
    )
    try:
        durable.write_json(job.path(records.STOP_REQUEST), request, make_parents=False)
        is_answered = _wait(lambda: has_ended() or job.has(records.STOP), _ANSWER_SECONDS)
    except OSError:  # A job that fills the disk must still be stoppable.
        is_answered = False
    if is_answered and _wait(lambda: has_ended() or bool(report()), grace + KILL_SECONDS + 10):
        _wait(lambda: judging.has_now(job, records.STOP_REPORT) and bool(report()), _REPORT_SECONDS)
    if not has_ended():
        _cancel(job, has_ended)
    return _as_swept(found) if (found := report()) else Swept()


def _cancel(job: Job, has_ended: Callable[[], bool]) -> None:
    def is_over() -> bool:
        listing.refresh()
        return has_ended() or not judging.judge(job).is_live

    ours = judging.allocation_of(job)
    tasks = None if ours.task is None else [ours.task]
    sbatch.cancel(site.read().slurm, ours.name, ours.slurm_id, tasks)
    if not _wait(is_over, _CANCEL_SECONDS):
        raise SURVIVORS(
            f"{job.session} is cancelled as Slurm job {ours.shown_id}, but has not ended"
            f" on {ours.node}",
            "That node may be down, or a process stuck in a driver or on NFS. Repeat the stop.",
        )


def _as_swept(report: records.StopReport) -> Swept:
    survivors = [ProcessInfo(pid, name) for pid, name in report.survivors.items()]
    return Swept(report.processes_ended, report.sigkilled_pgids, survivors)


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    began = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - began) >= seconds:
            return False
        time.sleep(min(_POLL_SECONDS + waited / 20, 1))
    return True
