"""Removing old jobs, builds, backups, receipts and the files that cleanups kept."""

import os
import time
from collections.abc import Iterable

from node_agent.jobs import builds, records, registry, retention, snapshots
from node_agent.jobs.registry import Job
from node_agent.patch.retention import prune_backups
from node_agent.protocol.delivery import KEPT_DAYS
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.gc import DEFAULT_DAYS, MAX_LISTED, Garbage, Gc, GcResult, Kind, NotRemoved
from node_agent.queue import launches, store
from node_agent.queue import retention as queue_retention
from node_agent.system.context import Context
from node_agent.system.store.removing import skipping_failure
from node_agent.system.store.text import path_as_text
from node_agent.workers import listing, record
from node_agent.workers.admission import receipts
from node_agent.workers.repos import cleanups
from node_agent.workers.sandbox import confinement


def gc(request: Gc, context: Context) -> GcResult:
    dry_run = not request.execute
    items: list[Garbage] = []
    skipped: list[NotRemoved] = []

    def on_skip(path: str, reason: str) -> None:
        skipped.append(NotRemoved(path_as_text(path), path_as_text(reason)))

    def removed(kind: Kind, paths: Iterable[str]) -> None:
        items.extend(Garbage(kind, path_as_text(path)) for path in paths)

    days = request.older_than_days
    job_days, kept_days = (DEFAULT_DAYS, KEPT_DAYS) if days is None else (days, days)
    for job in queue_retention.not_needed(retention.ended_before(time.time() - job_days * 86400)):
        with skipping_failure(job.directory, on_skip):
            removed("job", _clear(job, dry_run))
    with skipping_failure("the queue", on_skip):
        removed("entry", queue_retention.prune(time.time() - job_days * 86400, dry_run, on_skip))
    with skipping_failure("snapshots", on_skip):
        before = time.time() - job_days * 86400
        removed("snapshot", snapshots.prune(before, _snapshots_in_use(), dry_run=dry_run))
    with skipping_failure("builds", on_skip):
        removed("build", builds.prune(dry_run=dry_run, on_skip=on_skip))
    with skipping_failure("backups", on_skip):
        removed("backup", (pruned.path for pruned in prune_backups(dry_run=dry_run)))
    with skipping_failure("receipts", on_skip):
        removed("receipt", receipts.prune(dry_run=dry_run))
    removed("rescued", cleanups.remove_expired(request.execute, on_skip, kept_days))
    node = context.settings.name
    return GcResult(node, request.execute, len(items), items[:MAX_LISTED], skipped[:MAX_LISTED])


def _snapshots_in_use() -> set[str | None]:
    """Return the snapshots of the entries and the jobs that have not ended."""
    started = (job.read(records.CODE, records.CodeRecord) for job in registry.unfinished())
    templates = map(store.read_template, store.open_ids())
    return {*(code.snapshot_id for code in started if code), *map(launches.snapshot_of, templates)}


def _clear(job: Job, dry_run: bool) -> list[str]:
    with registry.admission():
        if not job.has(records.EXIT) or (job.has(record.FILE) and _awaits_cleanup(job)):
            return []
        return _clear_sandbox(job, dry_run) + retention.remove(job, dry_run=dry_run)


def _clear_sandbox(job: Job, dry_run: bool) -> list[str]:
    """Remove the transcripts that cleanup left in a sandbox, with the last job that used it."""
    made = listing.Worker(job).record if job.has(record.FILE) else None
    confined = confinement.read(made.worktree.job_id) if made else None
    if confined is None or os.path.lexists(confined.tree):
        return []
    others = (listing.Worker(other).record for other in registry.named(job.session))
    if any(other and other.resumes == job.id for other in others):
        return []
    if not dry_run:
        confinement.remove(confined.job_id)
    return [confinement.directory_of(confined.job_id)]


def _awaits_cleanup(job: Job) -> bool:
    worker = listing.Worker(job)
    if worker.record is None or worker.holds_name:
        return True
    try:
        begun = cleanups.read(worker.record.worktree)
    except OrcaError:
        return True
    return begun is not None and begun.finished_at is None
