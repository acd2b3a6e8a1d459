"""Which backups are kept, and removing the rest."""

import time

from msgspec import Struct

from node_agent.patch import journal as store
from node_agent.patch.journal import Summary
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.patch import IN_PROGRESS
from node_agent.system.store import durable, host

COMMITTED_DAYS = 14
RETIRED_DAYS = 7
MAX_COMMITTED = 100
MAX_BYTES = 1 << 30
_DAY_SECONDS = 86_400


class Pruned(Struct):
    path: str
    reason: str
    size_bytes: int


def prune_backups(*, dry_run: bool) -> list[Pruned]:
    """Remove, or with `dry_run` only list, the backups that have expired."""
    candidates: list[tuple[str, Summary | None, Pruned]] = []
    for summary, reason in _expired(store.list_backups()[0]):
        entry = Pruned(store.backup_dir(summary.patch_id), reason, summary.backup_bytes)
        candidates.append((summary.patch_id, summary, entry))
    for name in durable.list_directory(store.backups_dir()):
        if name.startswith(store.SCRATCH_PREFIX):
            patch_id = name.removeprefix(store.SCRATCH_PREFIX)
            entry = Pruned(store.scratch_dir(patch_id), "left by an interrupted patch", 0)
            candidates.append((patch_id, None, entry))
    return [entry for patch_id, summary, entry in candidates if _prune(patch_id, summary, dry_run)]


def _expired(backups: list[Summary]) -> list[tuple[Summary, str]]:
    """Pick from `backups`, which is newest first, those that have expired, each with the reason.

    The limits on count and size apply separately to each host that shares the home.
    """
    now, here = time.time(), host.identity()
    expired = []
    committed = 0
    total = sum(b.backup_bytes for b in backups if b.host == here and b.state == "prepared")
    may_go_for_size = False
    for backup in backups:
        if backup.state == "prepared":
            continue
        is_ours, is_committed = backup.host == here, backup.state == "committed"
        days = COMMITTED_DAYS if is_committed else RETIRED_DAYS
        committed += is_ours and is_committed
        if now - backup.updated_at_epoch > days * _DAY_SECONDS:
            expired.append((backup, f"older than {days} days"))
        elif is_ours and is_committed and committed > MAX_COMMITTED:
            expired.append((backup, f"not among the newest {MAX_COMMITTED}"))
        elif is_ours:
            total += backup.backup_bytes
            if total > MAX_BYTES and may_go_for_size:
                expired.append((backup, f"backups hold more than {MAX_BYTES >> 30} GiB"))
            # The latest patch can always be rolled back.
            may_go_for_size = True
    # What a forced rollback saved may be the only copy of someone's edit.
    return [(old, reason) for old, reason in expired if not store.forced_dirs(old.patch_id)]


def _prune(patch_id: str, summary: Summary | None, dry_run: bool) -> bool:
    """Remove one backup. Return False if its id is in use, or was used since it was listed."""
    try:
        with store.locked(patch_id, timeout=0):
            if summary is None:
                if not dry_run:
                    durable.remove_tree(store.scratch_dir(patch_id))
                return True
            journal = store.load(patch_id) if store.has_backup(patch_id) else None
            if journal is None or journal.updated_at_epoch != summary.updated_at_epoch:
                return False
            if not dry_run:
                store.discard_backup(journal)
            return True
    except OrcaError as error:
        if IN_PROGRESS.matches(error):
            return False
        raise
