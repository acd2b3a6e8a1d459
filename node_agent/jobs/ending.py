"""Recording how a job ended. The log is closed first, so whoever sees the record has all of it."""

import time
from collections.abc import Callable
from contextlib import suppress

from node_agent.jobs import queue_link, records
from node_agent.jobs.compat import exports
from node_agent.jobs.log import follower, reading
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.system.process.processes import Pin
from node_agent.system.store import durable, locks


def exited(exit_code: int, leftovers: list[Pin]) -> records.ExitRecord:
    if exit_code:
        return records.ExitRecord("failed", exit_code, time.time(), leftovers)
    return records.ExitRecord("succeeded", 0, time.time(), leftovers)


def stopped(survivors: list[Pin]) -> records.ExitRecord:
    return records.ExitRecord("stopped", exports.STOPPED_EXIT_CODE, time.time(), survivors)


def finish(job: Job, ending: records.ExitRecord, close_follower: Callable[[], None]) -> None:
    """Close the log and write the exit record, unless the job already has one.

    Only a failure to write the record itself is raised.
    """
    with locks.locked(job.path(records.EXIT_LOCK), 30):
        if job.has(records.EXIT):
            return
        with suppress(OSError):
            durable.remove_tree(job.private_dir)
            durable.remove_file(job.path(records.SPEC))
        with suppress(OrcaError, OSError):  # It only saves space.
            _remove_unchanged_code(job, ending)
        with suppress(OrcaError):
            _close_log(job, ending, close_follower)
            if last := reading.latest(job.record.log_path):
                ending.latest = records.StoredLatest(last.line, last.percent, last.seconds_left)
            detail = job.try_read(records.DETAIL, records.DetailRecord)
            note = queue_link.EndNote(job.id, ending.state, bool(detail and detail.hides_failure()))
            if not job.is_on_cluster:  # There, release 0.1 cannot remove its records.
                queue_link.leave_end_note(job.record.operation_id, note)
        durable.write_json(job.path(records.EXIT), ending)
    queue_link.wake()


def finish_unsupervised(job: Job, *, stopped_on_purpose: bool) -> None:
    """Write the exit record of a job whose processes and supervisor have all gone."""
    ending = stopped([]) if stopped_on_purpose else records.ExitRecord("orphaned", None, None)
    finish(job, ending, lambda: follower.catch_up(job.record.log_path))


def _remove_unchanged_code(job: Job, ending: records.ExitRecord) -> None:
    """Keep the code of a job that failed, for its traceback, or that left processes running."""
    if ending.state == "succeeded" and not ending.leftovers and job.has(records.CODE):
        from node_agent.jobs import run_directories

        detail = job.read(records.DETAIL, records.DetailRecord)
        if not (detail and detail.hides_failure()):
            run_directories.remove_unchanged_code(job)


def _close_log(job: Job, ending: records.ExitRecord, close_follower: Callable[[], None]) -> None:
    log_path = job.record.log_path
    if ending.exit_code is None or ending.finished_at is None:
        close_follower()
        return
    finished_at = exports.iso(ending.finished_at)
    outcome = exports.RemoteFleetExit(
        ending.exit_code, finished_at, job.id, job.session, ending.state == "stopped"
    )
    with suppress(OSError):
        exports.write_last_line(log_path, outcome)
    close_follower()
    with suppress(OSError):
        exports.write_outcome(log_path, outcome)
