"""What status says of a job."""

import time
from contextlib import suppress

from node_agent.jobs import ports, records, restore, state
from node_agent.jobs.compat import exports
from node_agent.jobs.log import progress, reading
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import CodeInfo, FailedStage, JobStatus
from node_agent.protocol.logs import Latest
from node_agent.protocol.queue import format_duration
from node_agent.system.process import sweep
from node_agent.system.process.ownership import Snapshot

_COMMAND_CHARS = 200
# Over all the jobs of one reply, which must fit in a frame.
MAX_TAIL_LINES = 20_000


def describe(job: Job, verdict: state.Verdict, node: str, snapshot: Snapshot | None) -> JobStatus:
    """Build a job's status from its records and its verdict.

    `snapshot` is used to find leftover processes. Without one, a new one is taken if needed.
    """
    status = JobStatus(
        node=node,
        session=job.session,
        job_id=job.id,
        state=verdict.state,
        exit_code=verdict.exit_code,
        note=verdict.note,
        finished_at=exports.iso(verdict.finished_at) if verdict.finished_at else None,
        leftovers=sweep.describe(state.leftovers(job, verdict, snapshot)),
    )
    try:
        record = job.read(records.JOB, records.JobRecord)
    except OrcaError as error:  # How it ended is still known, but not its command or its attempt.
        record, status.note = None, status.note or error.message
    if record:
        status.started_at = exports.iso(record.started_at)
        if until := time.time() if verdict.is_live else verdict.finished_at:
            status.elapsed_seconds = max(round(until - record.started_at), 0)
        status.command = record.command[:_COMMAND_CHARS]
        status.workdir = record.workdir
        status.log_path = record.log_path
        status.gpus = record.gpus
        status.port = ports.of(job)
        if code := job.try_read(records.CODE, records.CodeRecord):
            status.code = CodeInfo(code.snapshot_id, code.commit, code.has_changes)
        if not record.operation_id:
            status.note = status.note or restore.note(job)
    if not verdict.is_live and (detail := job.try_read(records.DETAIL, records.DetailRecord)):
        status.program_exit_code = detail.program_exit_code
        if stage := detail.failed_stage:
            status.failed_stage = FailedStage(stage.position, stage.command, stage.exit_code)
        if detail.out_of_memory:
            status.note = "out of memory: the kernel killed a process"
        if limit := detail.stopped_after_seconds:
            status.time_limit_reached = True
            status.note = f"it was stopped at its time limit of {format_duration(limit)}"
    if job.is_on_cluster:
        from node_agent.jobs import allocation

        allocation.add_to(status, job, is_unreachable=verdict.is_slurm_unreachable)
    _add_latest(status, verdict.latest)
    return status


def add_output(status: JobStatus, tail_lines: int) -> None:
    """Add what needs the log to be read: progress, the latest line and the last `tail_lines`."""
    if status.log_path is None:
        return
    if status.state in ("running", "unknown") or status.tool == "remote-fleet":
        _add_latest(status, reading.latest(status.log_path))
    if status.percent is not None and status.latest_line:
        lines = reading.latest_lines(status.log_path)
        # A later job may have added to the log of one that has ended.
        is_own = status.state == "running" or lines[-1:] == [status.latest_line]
        status.progress_of = progress.part_measured(lines if is_own else [status.latest_line])
    if tail_lines:
        with suppress(OSError):
            status.log_tail, status.log_tail_source = reading.tail(status.log_path, tail_lines)


def _add_latest(status: JobStatus, latest: Latest | None) -> None:
    if latest:
        status.latest_line = latest.line
        status.percent = None if status.state == "succeeded" else latest.percent
        status.seconds_left = latest.seconds_left if status.state == "running" else None
