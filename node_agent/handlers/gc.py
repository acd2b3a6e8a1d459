"""gc, which spans jobs, builds, backups, receipts and what cleanups kept."""

import time

from node_agent.jobs import builds, records, registry, retention
from node_agent.jobs.registry import Job
from node_agent.patch.retention import prune_backups
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.gc import MAX_LISTED, Collected, Garbage, Gc, Kind
from node_agent.system.context import Context
from node_agent.system.text import path_as_text
from node_agent.workers import receipts, record, roster
from node_agent.workers.repos import cleanups


def gc(request: Gc, context: Context) -> Collected:
    dry_run = not request.execute
    old_jobs = retention.ended_before(time.time() - request.older_than_days * 86400)
    found: dict[Kind, list[str]] = {
        "job": [path for job in old_jobs for path in _clear(job, dry_run)],
        "build": builds.prune(dry_run=dry_run),
        "backup": [pruned.path for pruned in prune_backups(dry_run=dry_run)],
        "receipt": receipts.prune(dry_run=dry_run),
        "rescued": cleanups.remove_expired(request.execute),
    }
    items = [Garbage(kind, path_as_text(path)) for kind, paths in found.items() for path in paths]
    return Collected(context.settings.name, request.execute, len(items), items[:MAX_LISTED])


def _clear(job: Job, dry_run: bool) -> list[str]:
    with registry.admission():
        if not job.has(records.EXIT) or (job.has(record.FILE) and _awaits_cleanup(job)):
            return []
        return retention.remove(job, dry_run=dry_run)


def _awaits_cleanup(job: Job) -> bool:
    worker = roster.Worker(job)
    if worker.record is None or worker.holds_name:
        return True
    try:
        begun = cleanups.read(worker.record.worktree)
    except OrcaError:
        return True
    return begun is not None and begun.finished_at is None
