"""Status, which spans the machine, our jobs and workers, and remote-fleet's jobs."""

import os
from contextlib import suppress

from node_agent.jobs import describe, records, registry, state
from node_agent.jobs.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.protocol import attention
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.status import Machine, NodeStatus, Status
from node_agent.system import host, paths, resources
from node_agent.system.context import Context
from node_agent.system.gpus import find_program as find_nvidia_smi
from node_agent.system.ownership import Snapshot


def status(request: Status, context: Context) -> NodeStatus:
    jobs = registry.named(request.session) if request.session else registry.current()
    judged = _judge(jobs)
    if any(verdict.abandoned for _, verdict in judged):
        from node_agent.handlers import recovery

        with suppress(OrcaError, OSError):
            recovery.undo_abandoned_launches()
        judged = _judge([job for job in jobs if job.has(records.JOB)])
    # Choosing comes before describing, which reads logs.
    snapshot = Snapshot() if any(verdict.left_processes for _, verdict in judged) else None
    judged.sort(key=lambda pair: pair[1].finished_at or 0, reverse=True)
    chosen, room = [], request.finished_limit + 1
    for job, verdict in judged:
        is_over = not (verdict.is_live or state.leftovers(job, verdict, snapshot))
        if not is_over or (room := room - 1) >= 0:
            chosen.append(describe.describe(job, verdict, context.settings.name, snapshot))
    foreign = ForeignJobs(context.settings)
    listed = foreign.newest(request.session, request.finished_limit + 1, {job.id for job in jobs})
    everyone = sorted([*chosen, *map(foreign.describe, listed)], key=_importance, reverse=True)
    active = sum(_importance(found)[0] > 0 for found in everyone)
    shown = everyone[: min(active + request.finished_limit, request.job_limit)]
    request.log_tail_lines = min(
        request.log_tail_lines, describe.MAX_TAIL_LINES // (len(shown) + 1)
    )
    ours = {job.id: job for job in jobs}
    names = set()
    for found in sorted(everyone, key=lambda job: registry.stamp_of(job.job_id), reverse=True):
        found.superseded = found.session in names
        names.add(found.session)
    completed = [_complete(found, ours.get(found.job_id), request) for found in shown]
    return NodeStatus(_machine(request, context), completed, len(shown) < len(everyone))


def job_status(job: Job, request: Status, context: Context) -> JobStatus:
    """One of our jobs, as `status` would show it."""
    found = describe.describe(job, state.judge(job), context.settings.name, None)
    return _complete(found, job, request)


def _judge(jobs: list[Job]) -> list[tuple[Job, state.Verdict]]:
    return [(job, state.judge(job)) for job in jobs]


def _importance(job: JobStatus) -> tuple[int, str, str]:
    # remote-fleet's may stay unknown for ever, and hold nothing: they are only history.
    needs_a_look = bool(job.leftovers) or (job.state == "unknown" and job.tool == "orca-fleet")
    rank = 2 if job.state == "running" else int(needs_a_look)
    return rank, (job.finished_at or job.started_at or "")[:19], registry.stamp_of(job.job_id)


def _complete(found: JobStatus, job: Job | None, request: Status) -> JobStatus:
    describe.add_output(found, request.log_tail_lines)
    record = state.readable(job, records.JOB, records.JobRecord) if job else None
    if job and record and record.kind == "worker":
        from node_agent.workers import status as worker_status

        found = worker_status.describe(job, found, request)
    attention.assess(found)
    return found


def _machine(request: Status, context: Context) -> Machine:
    memory_total, memory_available = resources.memory()
    disk_total, disk_free = resources.disk(paths.home())
    machine = Machine(
        node=context.settings.name,
        host=host.identity(),
        hostname=os.uname().nodename,
        cores=resources.cores(),
        load=resources.load(),
        memory_total_bytes=memory_total,
        memory_available_bytes=memory_available,
        disk_total_bytes=disk_total,
        disk_free_bytes=disk_free,
        gpus=[] if request.include_gpus else None,
    )
    if request.include_gpus and find_nvidia_smi():
        from node_agent.jobs import gpus

        try:
            machine.gpus = gpus.read(context.settings)
        except OrcaError as error:
            machine.gpus, machine.gpus_error = None, error.message
    return machine
