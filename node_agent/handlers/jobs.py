"""Launching and stopping."""

import signal
import time
from contextlib import suppress

from node_agent.events import recording
from node_agent.handlers import queue, queue_following, recovery
from node_agent.handlers.status import job_status
from node_agent.jobs import (
    commands,
    describe,
    gpus,
    lookup,
    records,
    registry,
    state,
    undone,
)
from node_agent.jobs import stop as stopping
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import (
    JobStatus,
    Launch,
    Launched,
    Stop,
    Stopped,
    signal_name,
)
from node_agent.protocol.status import Status
from node_agent.queue import cancelling, entries, launching
from node_agent.system.context import Context
from node_agent.system.process.sweep import Swept

_LAST_LINES = 20


def launch(request: Launch, context: Context) -> Launched:
    if launching.is_for_the_queue(request, context):
        return queue.enqueue(request, context)
    with recovery.event_if_undone(request.session):
        job, repeated = commands.start(
            request, context, recovery.undo_steps, lambda: launching.admit_direct(request, context)
        )
    recording.record_job(job)
    deadline = time.monotonic() + (0 if repeated else request.watch_seconds)
    while time.monotonic() < deadline and not job.has(records.EXIT):
        context.peer.receive(0.02)
    lines = _LAST_LINES if job.has(records.EXIT) else 0
    return Launched(job_status(job, Status(log_tail_lines=lines), context), repeated)


def stop(request: Stop, context: Context) -> Stopped:
    grace, number = request.grace_seconds, signal.Signals[f"SIG{signal_name(request.signal)}"]
    if found := entries.find(request.session):
        cancelled, started = cancelling.cancel(found)
        if not isinstance(found, entries.Entry) or not (started or found.job()):
            was_running = any(state.judge(one).is_live for one in started)
            swept = queue.stop_together(started, grace, number)
            reply = _stopped(queue_following.status_of(found, context), was_running, swept, context)
            reply.cancelled = cancelled
            return reply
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
    recording.record_job(job)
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
    # Those of a Slurm job are on another host, and go back to Slurm.
    own_gpus = [] if job.slurm else job.gpus
    released_gpus = own_gpus and (was_running or swept.ended)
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
        gpus=own_gpus,
        gpus_free=gpus.came_free(own_gpus, context.settings) if released_gpus else None,
    )
