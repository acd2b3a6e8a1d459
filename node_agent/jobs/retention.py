"""Archiving finished jobs, so that their number does not slow `status`, and later removing them."""

import os
from contextlib import suppress

from node_agent.jobs import archive_index, dismissals, records, registry, state
from node_agent.jobs.compat import exports
from node_agent.jobs.log import layout
from node_agent.jobs.registry import Job
from node_agent.system.store import disk, durable

KEPT_FINISHED = 100


def archive_old_jobs(state_dir: str | None = None) -> None:
    """Archive all but the latest finished jobs of `state_dir`, which is this host's unless given.

    The caller holds the lock under which jobs are added there.
    """
    found = registry.directories(registry.jobs_dir(state_dir))
    if len(found) <= KEPT_FINISHED:
        return
    # By when they ended: a week's training that ended just now is not old.
    finished = sorted((job for job in found if job.has(records.EXIT)), key=_recorded_end_at)
    for job in filter(_is_over, finished[:-KEPT_FINISHED]):
        with suppress(OSError):
            durable.remove_file(exports.record_path(job.id))
            archived = registry.archived_directory(job.state_dir, job.id)
            durable.make_directories(os.path.dirname(archived))
            disk.rename(job.directory, archived)


def ended_before(epoch: float) -> list[Job]:
    """List the jobs that ended before `epoch`, archived or not, oldest first."""
    found = registry.unarchived()
    for session in registry.archived_sessions():
        found += registry.archived(session)
    old = (job for job in found if job.has(records.EXIT) and _recorded_end_at(job) < epoch)
    return sorted(filter(_is_over, old), key=lambda job: registry.stamp_of(job.id))


def remove(job: Job, *, dry_run: bool) -> list[str]:
    """Remove the job's records and default log, but no log that the user named.

    Return the paths.
    """
    own_log = _default_log_of(job)
    files = (
        [own_log, exports.status_path(own_log)] if not _was_written_since_end(job, own_log) else []
    )
    trees = [layout.directory(own_log)] * bool(files) + [job.directory]
    shown = [path for path in (*files[:1], job.directory) if os.path.exists(path)]
    if not dry_run:
        for path in (*files, exports.record_path(job.id)):
            durable.remove_file(path)
        dismissals.forget(job.id)
        archive_index.discard(job.state_dir)
        # Without this record it is no job, so it is never seen half removed.
        durable.remove_file(job.path(records.JOB))
        for path in trees:
            durable.remove_tree(path)
        with suppress(OSError):
            disk.remove_directory(f"{registry.archive_dir(job.state_dir)}/{job.session}")
    return shown


def _default_log_of(job: Job) -> str:
    """Return the log that we chose for the job. After a requeue, that is the earlier run's."""
    usual = registry.default_log_path(job)
    record = job.try_read(records.JOB, records.JobRecord) if job.is_on_cluster else None
    is_ours = record and os.path.dirname(record.log_path) == os.path.dirname(usual)
    return record.log_path if record and is_ours else usual


def _was_written_since_end(job: Job, log_path: str) -> bool:
    """Return whether the log changed after the job ended. A later job may be appending to it."""
    try:
        return os.stat(log_path).st_mtime > _recorded_end_at(job)
    except FileNotFoundError:
        return False


def _recorded_end_at(job: Job) -> float:
    return os.stat(job.path(records.EXIT)).st_mtime


def _is_over(job: Job) -> bool:
    try:
        state.refuse_later_release(job)
    except durable.LaterVersionError:
        return False
    verdict = state.judge(job)
    return not verdict.is_live and not state.leftovers(job, verdict)
