"""Handling one patch request: check its id, lock, plan, then make a diff or run a transaction."""

import os

from node_agent.patch import journal as store
from node_agent.patch import stored_results
from node_agent.patch import workdir as tree
from node_agent.patch.conflicts import summarise
from node_agent.patch.journal import Journal
from node_agent.patch.parse import parse
from node_agent.patch.plan import PatchPlan, PlannedFile, make_plan
from node_agent.patch.retention import prune_backups
from node_agent.patch.rollback import held_paths, revert
from node_agent.patch.transaction import Transaction, require_space
from node_agent.patch.undo import describe, files_with_states, look, recovery_hint
from node_agent.protocol.digests import sha256
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.patch import ID_TAKEN, PARTIAL, WHITESPACE, Patch, PatchResult, Problem

_MAX_STORE_WARNINGS = 5


def apply_patch(workdir: str, patch_id: str, request: Patch) -> PatchResult:
    sections = parse(request.patch)
    digest = sha256(request.patch.strip(WHITESPACE).encode())
    result = PatchResult(state="conflict", patch_id=patch_id, workdir=workdir)
    with store.locked(patch_id):
        earlier = _earlier_attempt(patch_id, workdir, digest)
        if earlier and earlier.state == "committed":
            return _report_committed(earlier, request.settling, result)
        if earlier and earlier.state == "prepared" and request.settling:
            return _report_interrupted(earlier, result)
        with tree.locked(workdir):
            if earlier and earlier.state == "prepared" and not request.dry_run:
                if not revert(earlier, True, result):
                    result.state = "partial"
                    return result
                result.warnings.append("the remains of an interrupted attempt were undone first")
            backups, unreadable = store.list_backups()
            result.warnings += unreadable[:_MAX_STORE_WARNINGS]
            plan = make_plan(workdir, sections, request, held_paths(backups))
            _carry_out(plan, digest, request.dry_run, result)
    if result.state == "applied":
        try:
            prune_backups(dry_run=False)
        except (OSError, OrcaError) as error:
            result.warnings.append(f"old backups could not be pruned: {describe(error)}")
    return result


def _earlier_attempt(patch_id: str, workdir: str, digest: str) -> Journal | None:
    if not store.has_backup(patch_id) and os.path.lexists(store.backup_dir(patch_id)):
        owner = "another tool's backup"
    elif (earlier := store.load(patch_id)) is None:
        return None
    elif not earlier.is_reachable():
        owner = f"a patch on the host {earlier.host}"
    elif (earlier.workdir, earlier.patch_sha256) != (workdir, digest):
        owner = f"another patch, in {earlier.workdir}"
    else:
        return earlier
    raise ID_TAKEN(f"the id {patch_id} belongs to {owner}", "Choose another id.")


def _report_committed(journal: Journal, settling: bool, result: PatchResult) -> PatchResult:
    store.make_durable(journal)
    result.state = "applied" if settling else "already_applied"
    result.files, result.warnings = stored_results.to_reply(journal.files), journal.warnings
    if changed := [change.path for change in journal.changes if look(journal, change) != "new"]:
        result.files = files_with_states(journal)
        others = f" and {len(changed) - 1} more" * (len(changed) > 1)
        result.warnings.append(f"{changed[0]}{others} changed again after this patch was applied")
    return result


def _report_interrupted(journal: Journal, result: PatchResult) -> PatchResult:
    result.state, result.files = "partial", files_with_states(journal)
    reason = "the process that was applying the patch died"
    result.error = Problem(PARTIAL.name, reason, recovery_hint(journal.patch_id))
    return result


def _carry_out(plan: PatchPlan, digest: str, dry_run: bool, result: PatchResult) -> None:
    result.warnings += plan.warnings
    if plan.conflicts:
        result.conflicts, result.error = plan.conflicts, summarise(plan.conflicts)
        return
    result.files = [file.result for file in plan.files]
    if dry_run:
        _add_diff(plan, result)
    if not (writes := plan.writes()):
        result.state = "unchanged"
        return
    require_space(writes)
    if dry_run:
        result.state = "clean"
    else:
        Transaction(plan, writes, result.patch_id, digest).run(result)


def _add_diff(plan: PatchPlan, result: PatchResult) -> None:
    from node_agent.patch.diff import MAX_DIFF_BYTES, file_diff  # Only a dry run needs it.

    diff = bytearray()
    for file in filter(PlannedFile.changes_something, plan.files):
        data, mode = (file.before.data, file.before.attributes.mode) if file.before else (b"", 0)
        diff += file_diff(file.result, data, mode, file.splices)
        if len(diff) > MAX_DIFF_BYTES:
            del diff[diff.rfind(b"\n", 0, MAX_DIFF_BYTES) + 1 :]
            result.diff_truncated = True
            result.warnings.append(
                f"the diff is cut at {MAX_DIFF_BYTES >> 20} MiB, within {file.result.path}: "
                "to see the rest, try the remaining hunks in a dry run of their own"
            )
            break
    result.diff = diff.decode()
