"""Launching and stopping."""

import signal
import time
from contextlib import suppress

import msgspec

from node_agent.handlers import recovery
from node_agent.handlers.status import job_status
from node_agent.jobs import describe, gpus, lookup, oneoff, records, registry, state, undone
from node_agent.jobs import launch as launching
from node_agent.jobs import stop as stopping
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.protocol import identity
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.jobs import (
    JobStatus,
    Launch,
    Launched,
    Stop,
    Stopped,
    check_launch,
    signal_name,
)
from node_agent.protocol.status import Status
from node_agent.system.context import Context
from node_agent.system.process.sweep import Swept

_LAST_LINES = 20


def launch(request: Launch, context: Context) -> Launched:
    check_launch(request)
    if request.options.gpus and gpus.VISIBLE_DEVICES in request.options.env:
        raise USAGE(f"--gpus sets {gpus.VISIBLE_DEVICES}", "Give one or the other.")
    essence = msgspec.structs.replace(request, operation_id="", watch_seconds=0)
    fingerprint = identity.digest(essence)
    job, repeated = launching.launch(
        request.session,
        request.operation_id,
        fingerprint,
        _LaunchSteps(request, context),
        context.settings,
        recovery.undo_steps,
    )
    deadline = time.monotonic() + (0 if repeated else request.watch_seconds)
    while time.monotonic() < deadline and not job.has(records.EXIT):
        context.peer.receive(0.02)
    lines = _LAST_LINES if job.has(records.EXIT) else 0
    return Launched(job_status(job, Status(log_tail_lines=lines), context), repeated)


class _LaunchSteps:
    def __init__(self, request: Launch, context: Context) -> None:
        self._request = request
        self._context = context

    def admit(self, _job: Job) -> launching.AdmittedJob:
        request = self._request
        workdir = self._context.path(request.options.workdir)
        oneoff.require_directory(workdir)
        allocation = gpus.allocate(
            request.options.gpus, request.options.env, self._context.settings
        )
        return launching.AdmittedJob(
            workdir=workdir,
            command=request.command,
            log_path=self._context.path(request.options.log_path)
            if request.options.log_path
            else None,
            append_log=request.options.append_log,
            tty=request.options.tty,
            gpus=allocation.uuids,
            env=allocation.env,
        )

    def prepare(self, _job: Job) -> None:
        """A plain job needs nothing made for it."""


def stop(request: Stop, context: Context) -> Stopped:
    grace, number = request.grace_seconds, signal.Signals[f"SIG{signal_name(request.signal)}"]
    job, foreign = lookup.find(request.session, context.settings), ForeignJobs(context.settings)
    if job is None:
        foreign.refuse_unowned_session(request.session)
        raise lookup.not_found(request.session, context.settings)
    if not isinstance(job, Job):
        theirs = foreign.describe(job)
        swept = foreign.stop(theirs, grace, number)
        swept = swept.followed_by(_stop_leftovers(request, number, but=job.job_id))
        after = ForeignJobs(context.settings).describe(job)
        return _stopped(after, theirs.state == "running", swept, context)
    was_running = state.judge(job).is_live
    swept = stopping.stop(job, grace, number)
    swept = swept.followed_by(_stop_leftovers(request, number, but=job.id))
    if state.judge(job).abandoned:
        with suppress(OrcaError):
            recovery.undo_abandoned_launches()
        undone.forget(job.session)  # This reply tells the user.
    verdict = state.judge(job) if job.has(records.JOB) else state.Verdict("stopped")
    status = describe.describe(job, verdict, context.settings.name, None)
    return _stopped(status, was_running, swept, context)


def _stop_leftovers(request: Stop, signal_number: int, but: str) -> Swept:
    """End what the earlier jobs of the name have left running."""
    swept = Swept()
    for job in registry.named(request.session):
        if job.id != but and state.judge(job).left_processes:
            swept = swept.followed_by(stopping.stop(job, request.grace_seconds, signal_number))
    return swept


def _stopped(job: JobStatus, was_running: bool, swept: Swept, context: Context) -> Stopped:
    released_gpus = job.gpus and (was_running or swept.ended)
    return Stopped(
        node=job.node,
        session=job.session,
        job_id=job.job_id,
        was_running=was_running,
        state=job.state,
        exit_code=job.exit_code,
        program_exit_code=job.program_exit_code,
        processes_ended=swept.ended,
        sigkilled_pgids=swept.sigkilled_pgids,
        survivors=swept.survivors,
        spared=swept.spared,
        gpus=job.gpus,
        gpus_free=gpus.came_free(job.gpus, context.settings) if released_gpus else None,
    )
