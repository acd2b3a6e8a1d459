"""Rolling a patch back, whether it was committed or interrupted."""

import os
from contextlib import suppress

from node_agent.patch import journal as store
from node_agent.patch import remote_fleet, stored_results, workdir
from node_agent.patch.conflicts import MAX_CONFLICTS, ConflictError, summarise
from node_agent.patch.journal import FileChange, Journal, Summary
from node_agent.patch.signals import HeldSignals
from node_agent.patch.undo import (
    Undo,
    describe,
    files_with_states,
    read_original,
    recovery_hint,
    state_of,
)
from node_agent.protocol.errors import NOT_FOUND
from node_agent.protocol.patch import (
    FILE_CHANGED,
    NO_BACKUP,
    UNFINISHED,
    Conflict,
    Outcome,
    RollbackResult,
)


def roll_back(patch_id: str, force: bool) -> RollbackResult:
    with store.locked(patch_id):
        journal = store.load(patch_id)
        if journal is None:
            raise NO_BACKUP(
                f"no patch of orca-fleet's has the id {patch_id}", "List them: orca-ctl patches"
            )
        result = RollbackResult(
            state="already_rolled_back",
            patch_id=patch_id,
            workdir=journal.workdir,
            files=stored_results.to_reply(journal.files),
        )
        if journal.state in ("restored", "rolled_back"):
            store.make_durable(journal)
            result.saved = store.forced_dirs(patch_id)
            return result
        _require_usable(journal)
        with workdir.locked(journal.workdir):
            force = force or journal.state == "prepared"
            if conflicts := _conflicts(journal, force):
                result.state, result.conflicts = "conflict", conflicts
                result.error = summarise(conflicts)
            else:
                result.state = "rolled_back" if revert(journal, force, result) else "partial"
        return result


def revert(journal: Journal, force: bool, outcome: Outcome) -> bool:
    """Undo the journal's changes. If some remain, say so in `outcome` and return False."""
    undo = Undo(journal, force=force)
    with HeldSignals():
        _reopen(journal)
        undo.run()
        try:
            if not undo.failures:
                store.mark(journal, "rolled_back")
        except OSError as error:
            undo.failures.append(describe(error))
    outcome.saved += undo.saved
    if undo.failures:
        outcome.files, outcome.error = files_with_states(journal), undo.problem()
    return not undo.failures


def held_paths(backups: list[Summary]) -> dict[str, ConflictError]:
    """Map the real path of each file in an interrupted patch to the error that refuses it."""
    held = remote_fleet.held_paths()
    for summary in backups:
        if summary.state != "prepared" or not summary.is_reachable():
            continue
        journal = store.load(summary.patch_id)
        if journal and journal.state == "prepared":
            reason = f"patch {journal.patch_id} was interrupted while it changed this file"
            hint = recovery_hint(journal.patch_id)
            for change in journal.changes:
                path = journal.path_of(change.path)
                held[path] = ConflictError(UNFINISHED, path, reason, hint)
    return held


def _reopen(journal: Journal) -> None:
    """Mark the journal `prepared`, so that after a crash the rollback can finish without force."""
    if journal.state == "prepared":
        store.make_durable(journal)
        return
    try:
        store.mark(journal, "prepared")
    except OSError:
        with suppress(OSError):
            store.mark(journal, "committed")
        raise


def _require_usable(journal: Journal) -> None:
    if not store.has_backup(journal.patch_id):
        raise NO_BACKUP(f"the backup of {journal.patch_id} has been pruned")
    if not journal.is_reachable():
        raise NO_BACKUP(
            f"{journal.patch_id} was applied on the host {journal.host}", "Roll it back there."
        )
    if not os.path.isdir(journal.workdir):
        raise NOT_FOUND(f"the workdir {journal.workdir} has gone")


def _conflicts(journal: Journal, force: bool) -> list[Conflict]:
    # Two interrupted patches must not each wait for the other.
    backups = store.list_backups()[0] if journal.state == "committed" else []
    held = held_paths(backups)
    conflicts = []
    for change in journal.changes:
        try:
            if refusal := held.get(journal.path_of(change.path)):
                raise refusal
            _check(journal, change, force)
        except ConflictError as error:
            conflicts.append(error.conflict)
    return conflicts[:MAX_CONFLICTS]


def _check(journal: Journal, change: FileChange, force: bool) -> None:
    path = journal.path_of(change.path)
    with workdir.as_conflict(change.path):
        current = workdir.read_snapshot(path)
        state = state_of(change, current)
        if state == "old":
            return
        workdir.require_writable(path, current, removing=change.before is None)
    if state == "other" and not force:
        hint = "Roll back later patches first; or use --force, which saves what it overwrites."
        raise ConflictError(FILE_CHANGED, change.path, "it was edited after the patch", hint)
    try:
        read_original(journal, change)
    except OSError as error:
        raise ConflictError(NO_BACKUP, change.path, describe(error)) from error
