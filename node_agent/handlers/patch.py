"""Patches, their rollback and their history."""

import os

from node_agent.patch import journal as store
from node_agent.patch.apply import apply_patch
from node_agent.patch.journal import Summary
from node_agent.patch.rollback import roll_back
from node_agent.protocol.errors import NOT_FOUND, TOO_LARGE, USAGE
from node_agent.protocol.patch import (
    MAX_SECTIONS,
    History,
    HistoryEntry,
    Patch,
    PatchHistory,
    PatchResult,
    Rollback,
    RollbackResult,
    check_patch_id,
    new_patch_id,
)
from node_agent.system.context import Context

_MAX_HISTORY = 1000
_HEX_DIGITS = frozenset("0123456789abcdefABCDEF")


def patch(request: Patch, context: Context) -> PatchResult:
    patch_id = new_patch_id() if request.patch_id is None else request.patch_id
    check_patch_id(patch_id)
    _check_expectations(request.expected_sha256)
    if not request.workdir:
        raise USAGE("the workdir is empty", "Name a directory; `~` is the home directory.")
    workdir = os.path.realpath(context.path(request.workdir))
    if not os.path.isdir(workdir):
        raise NOT_FOUND(f"the workdir {workdir} is not a directory")
    return apply_patch(workdir, patch_id, request)


def rollback(request: Rollback, context: Context) -> RollbackResult:
    check_patch_id(request.patch_id)
    return roll_back(request.patch_id, request.force)


def history(request: PatchHistory, context: Context) -> History:
    if not 1 <= request.limit <= _MAX_HISTORY:
        raise USAGE(f"the limit must be from 1 to {_MAX_HISTORY}")
    if request.patch_id is not None:
        check_patch_id(request.patch_id)
        with store.locked(request.patch_id):
            journal = store.load(request.patch_id)
            return History([_entry(journal)] if journal else [])
    by_id = {s.patch_id: s for s in (*store.list_pruned(), *store.list_backups()[0])}
    summaries = sorted(by_id.values(), key=lambda summary: -summary.updated_at_epoch)
    shown = [_entry(summary) for summary in summaries[: request.limit]]
    return History(shown, omitted=len(summaries) - len(shown))


def _entry(summary: Summary) -> HistoryEntry:
    return HistoryEntry(
        summary.patch_id,
        summary.state,
        summary.workdir,
        summary.host,
        summary.updated_at_epoch,
        summary.file_count,
        store.has_backup(summary.patch_id),
    )


def _check_expectations(expected: dict[str, str | None]) -> None:
    if len(expected) > 2 * MAX_SECTIONS:
        raise TOO_LARGE(f"more than {2 * MAX_SECTIONS:,} hashes are expected")
    for name, digest in expected.items():
        if "\0" in name:
            raise USAGE("a path cannot hold a NUL character")
        if digest is not None and not (len(digest) == 64 and _HEX_DIGITS.issuperset(digest)):
            raise USAGE(f"the hash expected of {name[:200]!r} is not 64 hexadecimal digits")
