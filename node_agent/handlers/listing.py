"""Gathering jobs, workers and remote-fleet's jobs for `status`, and choosing which to show."""

from collections import Counter
from contextlib import suppress

from msgspec import Struct, structs

from node_agent.handlers import queue_rows
from node_agent.jobs import (
    archive_index,
    describe,
    dismissals,
    lookup,
    records,
    registry,
    restore,
    state,
    undone,
)
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.protocol import attention
from node_agent.protocol.attention import GROUPS, Group, group_of
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.sessions import Patterns
from node_agent.protocol.status import MAX_JOBS, Status
from node_agent.protocol.workers import WorkerStatus
from node_agent.queue import process
from node_agent.queue.describing import Describer
from node_agent.system.process.ownership import Snapshot


class JobListing(Struct):
    shown: list[JobStatus]
    left_out: dict[Group, int]


def listing(request: Status, settings: NodeSettings) -> JobListing:
    restore.if_state_was_deleted()
    process.keep_up_with_slurm(wants_reasons=True)
    if request.sessions:
        return _listing_of_several(request, settings)
    index = archive_index.ArchiveIndex() if request.session else archive_index.read()
    current = lookup.named(request.session) if request.session else registry.current()
    jobs = {job.id: job for job in [*current, *index.open_jobs()]}
    everyone = _ours(list(jobs.values()), settings.name)
    if request.session:
        queued = queue_rows.of_name(request.session, everyone, Describer(settings.name))
    else:
        queued = list(queue_rows.of_everything(Describer(settings.name)))
        everyone = [s for s in everyone if not queue_rows.is_in_a_summary(jobs[s.job_id], s)]
    everyone += queued
    everyone += _undone_launches(request.session, everyone, settings.name)
    foreign = ForeignJobs(settings)
    everyone += map(
        foreign.describe, foreign.newest(request.session, request.finished_limit + 1, jobs)
    )
    _mark_superseded(everyone, {row.job_id for row in queued})
    for found in everyone:
        assess(found)
    if request.dismiss:
        _dismiss(everyone)
    shown = _choose(everyone, request)
    left_out = Counter(map(group_of, everyone)) - Counter(map(group_of, shown))
    left_out += Counter({"earlier": index.job_count - (len(jobs) - len(current))})
    index.keep_only({found.job_id for found in everyone if group_of(found) != "earlier"})
    return JobListing(_detailed(shown, jobs, request, settings.name), dict(left_out))


def _listing_of_several(request: Status, settings: NodeSettings) -> JobListing:
    """List the latest job of each name that is asked for, and any other that is not history."""
    patterns, foreign = Patterns(request.sessions), ForeignJobs(settings)
    jobs = {job.id: job for job in lookup.matching(patterns)}
    ours = _ours(list(jobs.values()), settings.name)
    queued = queue_rows.of_several(patterns, ours, jobs, Describer(settings.name))
    launches = _undone_launches(None, ours, settings.name)
    theirs = foreign.newest(None, MAX_JOBS, jobs)
    everyone = [
        *ours,
        *queued,
        *(found for found in launches if patterns.cover(found.session, found.job_id)),
        *(foreign.describe(one) for one in theirs if patterns.cover(one.session, one.job_id)),
    ]
    _mark_superseded(everyone, {row.job_id for row in queued})
    for found in everyone:
        assess(found)
    everyone = [
        found
        for found in everyone
        if not found.superseded or group_of(found) != "earlier" or found.job_id in patterns.names
    ]
    if request.dismiss:
        _dismiss(
            [j for j in everyone if j.tool == "orca-fleet" or patterns.name(j.session, j.job_id)]
        )
    shown = _choose(everyone, structs.replace(request, finished_limit=MAX_JOBS))
    left_out = Counter(map(group_of, everyone)) - Counter(map(group_of, shown))
    return JobListing(_detailed(shown, jobs, request, settings.name), dict(left_out))


def _detailed(
    shown: list[JobStatus], jobs: dict[str, Job], request: Status, node: str
) -> list[JobStatus]:
    tail_lines = min(request.log_tail_lines, describe.MAX_TAIL_LINES // (len(shown) + 1))
    shown = [with_details(found, jobs.get(found.job_id), request, tail_lines) for found in shown]
    _mark_overlaps(shown, jobs, request, node)
    return shown


def summarise(job: Job, verdict: state.Verdict, node: str, snapshot: Snapshot | None) -> JobStatus:
    """Describe a job well enough to tell if it needs the user, without its log or GitHub."""
    found = describe.describe(job, verdict, node, snapshot)
    record = job.try_read(records.JOB, records.JobRecord)
    if record is None or record.kind != "worker":
        return found
    from node_agent.workers import status as worker_status

    worker = worker_status.describe(job, found, Status())
    worker_status.keep_checking(job, worker)
    return worker


def assess(found: JobStatus) -> None:
    found.dismissed = dismissals.covers(found)
    attention.assess(found)


def with_details(found: JobStatus, job: Job | None, request: Status, tail_lines: int) -> JobStatus:
    """Add the details that are slow to get, and so are read only for jobs that are shown."""
    describe.add_output(found, tail_lines)
    if job and isinstance(found, WorkerStatus) and request.detail == "full":
        from node_agent.workers import status as worker_status

        return worker_status.describe(job, found, request)
    return found


def undo_interrupted_launches() -> None:
    from node_agent.handlers import recovery

    with suppress(OrcaError, OSError):  # What cannot be undone is shown as `unknown`.
        recovery.undo_abandoned_launches()


def _ours(jobs: list[Job], node: str) -> list[JobStatus]:
    judged = [(job, state.judge(job)) for job in jobs]
    if any(verdict.abandoned for _, verdict in judged):
        undo_interrupted_launches()
        judged = [(job, state.judge(job)) for job in jobs if job.has(records.JOB)]
    snapshot = Snapshot() if any(verdict.left_processes for _, verdict in judged) else None
    return [summarise(job, verdict, node, snapshot) for job, verdict in judged]


def _undone_launches(name: str | None, ours: list[JobStatus], node: str) -> list[JobStatus]:
    launches = filter(None, [undone.find(name)]) if name else undone.everything()
    # One that is only partly undone is still listed as a job.
    listed = {found.job_id for found in ours}
    return [launch.describe(node) for launch in launches if launch.job_id not in listed]


def _mark_superseded(everyone: list[JobStatus], queue_ids: set[str]) -> None:
    """Mark each job whose name was used again. A worker is superseded only by a later worker,
    because a plain job does not take over its worktree.
    """
    names: set[str] = set()
    workers: set[str] = set()
    # An entry's id dates from its submission, but its row stands for its latest attempt.
    by_age = sorted(everyone, key=lambda j: (j.job_id in queue_ids, registry.stamp_of(j.job_id)))
    for found in reversed(by_age):
        is_worker = isinstance(found, WorkerStatus)
        found.superseded = found.session in (workers if is_worker else names)
        names.add(found.session)
        if is_worker:
            workers.add(found.session)


def _mark_overlaps(
    shown: list[JobStatus], jobs: dict[str, Job], request: Status, node: str
) -> None:
    """Mark the files that two workers change. Only a full look at one worker reads the others."""
    workers = [found for found in shown if isinstance(found, WorkerStatus) and found.tip_sha]
    if not workers:
        return
    from node_agent.protocol import overlaps
    from node_agent.workers import status as worker_status

    is_full = request.detail == "full"
    for worker in workers:
        worker_status.add_changed_files(worker, jobs[worker.job_id], afresh=is_full)
    if request.session and is_full:
        others = {job.id: job for job in registry.current() if job.session != workers[0].session}
        found = [summarise(job, state.judge(job), node, None) for job in others.values()]
        _mark_superseded(found, set())
        for other in found:
            if isinstance(other, WorkerStatus):
                worker_status.add_changed_files(other, others[other.job_id], afresh=False)
                workers.append(other)
    overlaps.mark(workers)


def _dismiss(everyone: list[JobStatus]) -> None:
    for found in everyone:
        if undone.find(found.job_id):
            undone.forget(found.session)
            found.dismissed = True
            attention.assess(found)
        else:
            dismissals.dismiss(found)
            assess(found)


def _choose(everyone: list[JobStatus], request: Status) -> list[JobStatus]:
    """Pick the jobs to show: `finished_limit` cuts only history, `job_limit` the least urgent."""
    everyone = sorted(everyone, key=_live_then_latest, reverse=True)
    history = [found for found in everyone if group_of(found) == "earlier"]
    too_old = {found.job_id for found in history[request.finished_limit :]}
    kept = [found for found in everyone if found.job_id not in too_old]
    if request.session is None and len(kept) > request.job_limit:
        kept.sort(key=lambda found: GROUPS.index(group_of(found)))
    return sorted(kept[: request.job_limit], key=_live_then_latest, reverse=True)


def _live_then_latest(job: JobStatus) -> tuple[int, int, str, str]:
    # remote-fleet's may stay unknown for ever, and hold nothing: they are only history.
    may_be_live = bool(job.leftovers) or (job.state == "unknown" and job.tool == "orca-fleet")
    rank = {"running": 3, "queued": 2}.get(job.state, int(may_be_live))
    position = job.queue.position or 0 if job.queue else 0
    latest = (job.finished_at or job.started_at or "")[:19]
    return rank, -position, latest, registry.stamp_of(job.job_id)
