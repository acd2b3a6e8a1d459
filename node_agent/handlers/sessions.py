"""Many sessions in one call: expanding globs, and stopping."""

import os
import time
from collections.abc import Iterator

from node_agent.handlers import queue_rows
from node_agent.jobs import lookup, records, registry, restore, state, undone
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.protocol.attention import FAILURE_SECONDS
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import Stop, Stopped
from node_agent.protocol.sessions import (
    STOPPED_TOGETHER,
    Matched,
    MatchGlobs,
    Patterns,
    Scope,
    SessionFailure,
    StopMany,
    StoppedMany,
    natural_order,
)
from node_agent.protocol.status import MAX_JOBS
from node_agent.queue import batches, cancelling, entries, progress
from node_agent.queue.entries import Entry
from node_agent.system import failures
from node_agent.system.context import Context
from node_agent.system.process.ownership import Snapshot
from node_agent.workers import record as worker_records
from node_agent.workers.repos import cleanups

_ONLY_WORKERS = ("workers", "open_workers")


def match(request: MatchGlobs, context: Context) -> list[Matched]:
    restore.if_state_was_deleted()
    globs = Patterns(request.globs)
    by_name = {one.session: one for one in _jobs(globs, request.scope)}
    if request.scope == "open_workers":
        by_name |= {one.session: one for one in _unstarted_workers(globs)}
    if request.scope not in _ONLY_WORKERS:
        for entry in _entries(globs):
            found = by_name.setdefault(entry.session, entry)
            if entry.is_active:  # Its last attempt may have failed, but the next is on its way.
                found.is_active, found.is_unsuccessful = True, False
            elif entry.is_unsuccessful and request.scope == "unsuccessful":
                found.is_unsuccessful |= _is_failed_worker(entry.session)
        for name in _taken_by_remote_fleet(set(by_name), context.settings):
            del by_name[name]
    in_order = [by_name[name] for name in sorted(by_name, key=natural_order)]
    return [one for one in in_order if one.is_unsuccessful or request.scope != "unsuccessful"]


def stop(request: StopMany, context: Context) -> StoppedMany:
    from concurrent.futures import ThreadPoolExecutor

    from node_agent.handlers import jobs

    def stop_one(session: str) -> Stopped | SessionFailure:
        try:
            return jobs.stop(Stop(session, request.grace_seconds, request.signal), context)
        except Exception as error:
            return SessionFailure.of(session, context.settings.name, failures.explain(error))

    # The queue goes first, or it would start the next entries in place of the stopped jobs.
    waiting = cancelling.cancel_waiting(set(request.sessions))
    cancelled = {entry.session: _cancelled(entry, context.settings.name) for entry in waiting}
    started = [session for session in request.sessions if session not in cancelled]
    with ThreadPoolExecutor(STOPPED_TOGETHER) as pool:
        results = [*pool.map(stop_one, started), *cancelled.values()]
    return StoppedMany(
        [result for result in results if isinstance(result, Stopped)],
        [result for result in results if isinstance(result, SessionFailure)],
    )


def _cancelled(entry: Entry, node: str) -> Stopped:
    return Stopped(
        node=node,
        session=entry.session,
        job_id=entry.id,
        was_running=False,
        state="stopped",
        exit_code=None,
        processes_ended=0,
        sigkilled_pgids=[],
        survivors=[],
        spared=[],
        cancelled=1,
    )


def _entries(globs: Patterns) -> Iterator[Matched]:
    """Yield the queue's entries. A sweep is yielded only if none of its points is."""
    found = queue_rows.covered_by(globs)
    with_points = {one.batch.id for one in found if isinstance(one, Entry)}
    oldest = time.time() - FAILURE_SECONDS
    for one in found:
        batch = entries.batch_of(one)
        is_recent = batch.is_open or (batch.finished_at or 0) > oldest
        if is_recent and (isinstance(one, Entry) or batch.id not in with_points):
            states = one.state if isinstance(one, Entry) else one.states
            is_unsuccessful = batches.FAILED in states or batches.STOPPED in states
            yield Matched(one.session, one.id, one.is_open, is_unsuccessful)


def _is_failed_worker(name: str) -> bool:
    """Return whether this is a worker that the queue started, and that has not been put right."""
    found = entries.find(name)
    if not isinstance(found, Entry) or found.batch.kind != "worker":
        return False
    progress.count_recoveries(found.batch, [found.point])
    return found.state != batches.SUCCEEDED


def _unstarted_workers(globs: Patterns) -> Iterator[Matched]:
    from node_agent.queue import spawn_lookup

    for one in queue_rows.covered_by(globs):
        if isinstance(one, Entry) and spawn_lookup.awaits_cleanup(one):
            yield Matched(one.session, one.id, one.is_open)


def _jobs(globs: Patterns, scope: Scope) -> Iterator[Matched]:
    """Yield the jobs that the globs stand for. If a name comes twice, the later one counts."""
    by_name: dict[str, list[Job]] = {}
    for job in lookup.matching(globs):
        if scope not in _ONLY_WORKERS or job.has(worker_records.FILE):
            by_name.setdefault(job.session, []).append(job)
    if scope == "recent":
        for launch in undone.everything():
            if globs.cover(launch.session) and launch.at > time.time() - FAILURE_SECONDS:
                yield Matched(launch.session, launch.job_id, is_active=False)
    snapshot = Snapshot()
    for name, jobs in by_name.items():
        is_active = any(_is_active(job, snapshot) for job in jobs)
        is_open = _awaits_cleanup(jobs[0])
        if is_open or (scope != "open_workers" and (is_active or _ended_lately(jobs[0]))):
            yield Matched(name, jobs[0].id, is_active, _is_unsuccessful(jobs[0]))


def _taken_by_remote_fleet(names: set[str], settings: NodeSettings) -> list[str]:
    """List the names that now mean a job of remote-fleet's, although one of ours had them too."""
    ours = {job.id for job in registry.current()}
    theirs = {listed.session for listed in ForeignJobs(settings).newest(None, MAX_JOBS, ours)}
    shared = (name for name in names & theirs if not entries.find(name))
    return [name for name in shared if not isinstance(lookup.find(name, settings), Job)]


def _is_active(job: Job, snapshot: Snapshot) -> bool:
    verdict = state.judge(job)
    return verdict.is_live or verdict.abandoned or bool(state.leftovers(job, verdict, snapshot))


def _is_unsuccessful(job: Job) -> bool:
    if job.has(worker_records.FILE):
        return False
    detail = job.try_read(records.DETAIL, records.DetailRecord)
    has_failed_stage = detail is not None and detail.failed_stage is not None
    return has_failed_stage or state.judge(job).state in ("failed", "stopped", "orphaned")


def _awaits_cleanup(job: Job) -> bool:
    if not job.has(worker_records.FILE):
        return False
    record = job.try_read(worker_records.FILE, worker_records.WorkerRecord)
    return record is None or not cleanups.is_done(record.worktree)


def _ended_lately(job: Job) -> bool:
    path = job.path(records.EXIT if job.has(records.EXIT) else records.JOB)
    try:
        return os.stat(path).st_mtime > time.time() - FAILURE_SECONDS
    except FileNotFoundError:  # It was archived or removed just now.
        return False
