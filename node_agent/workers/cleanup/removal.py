"""The second half of a cleanup, once the PM holds the rescue refs.

The commit point is one rename, of the whole worktree to its kept directory. Nothing is deleted
before it. After it come git's record of the worktree, the branch, and the files that a commit
holds; each step can be repeated, and so a second cleanup finishes an interrupted one.
"""

import os
import shutil
import time
from contextlib import suppress

from node_agent.jobs import registry
from node_agent.protocol.delivery import CLEANUP_INCOMPLETE, RESCUE_FAILED, Cleanup
from node_agent.protocol.errors import OrcaError
from node_agent.system import failures
from node_agent.system.store import disk, durable
from node_agent.system.store.removing import OnSkip, remove_what_we_can
from node_agent.system.store.text import path_as_text
from node_agent.system.tools.git import NO_HOOKS
from node_agent.workers.admission import leases
from node_agent.workers.cleanup import ignored_files, leftovers, occupants, rescue, snapshot
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import (
    cleanups,
    clones,
    copied_files,
    landing_refs,
    scratch_checkout,
    submodule_work,
    worktrees,
)
from node_agent.workers.repos.cleanups import CleanupRecord, StoredOutcome
from node_agent.workers.repos.submodule_work import Untouched
from node_agent.workers.repos.worktrees import Worktree
from node_agent.workers.sandbox import confinement

_SUBMODULES = ".git-modules"
_GIT_DIR = ".git-worktree"
_NAMED_UNDELETABLE = 10


def remove(record: WorkerRecord, fetched: list[str], *, discard_ignored: bool = False) -> Cleanup:
    """Remove the worker, unless that is done already, and then its ignored files if asked."""
    worktree = record.worktree
    journal = cleanups.read(worktree)
    if journal is None or any(ref.sha not in fetched for ref in journal.outcome.rescue_refs):
        raise RESCUE_FAILED("not every rescue ref has been fetched", "Repeat the command.")
    if journal.finished_at is None:
        _remove_worker(record, journal)
    if discard_ignored:
        _discard_ignored(worktree, journal)
    return journal.outcome.as_reply()


def _remove_worker(record: WorkerRecord, journal: CleanupRecord) -> None:
    worktree, outcome = record.worktree, journal.outcome
    if not outcome.forced_reason:  # Someone may have come in while the refs were fetched.
        occupants.check_bystanders(worktree, record.session, forced=False)
    try:
        tip = _require_unchanged(record, journal)
        untouched = _untouched_submodules(worktree, journal)
        spare = [*untouched.files, *copied_files.unchanged(worktree)]
        _move_aside(worktree)
    except (OrcaError, OSError) as error:
        raise rescue.failed(record, error) from error
    undeletable: dict[str, str] = {}
    try:
        if os.path.isdir(worktree.common_dir):
            scratch_checkout.remove_all(worktree)
            landing_refs.remove(worktree)
            _remove_git_dir(worktree, outcome, untouched, undeletable.__setitem__)
            if tip:
                _remove_branch(worktree, tip, outcome)
            if not outcome.kept_whole:  # Or the kept git directory still borrows those objects.
                worktrees.unpin(worktree)
        _thin_out(worktree, journal, spare, undeletable.__setitem__)
        _warn_of(undeletable, outcome)
        leases.release(record)
        outcome.state, journal.finished_at = "cleaned", time.time()
        cleanups.write(worktree, journal)
        if worktree.sandboxed:
            confinement.retire(worktree.job_id)
    except (OrcaError, OSError) as error:
        raise CLEANUP_INCOMPLETE(
            f"{record.session} is only partly removed: {failures.explain(error).message}",
            "Its work is safe. Correct that, and repeat the command.",
        ) from error


def _discard_ignored(worktree: Worktree, journal: CleanupRecord) -> None:
    outcome, kept = journal.outcome, cleanups.kept_directory(worktree)
    undeletable: dict[str, str] = {}
    ignored_files.discard(kept, journal.ignored, undeletable.__setitem__)
    rescue.note_kept(outcome, worktree, leftovers.Sorting(kept, [], 0).kept)
    outcome.discarded_ignored = bool(journal.ignored)
    with registry.admission(), suppress(OSError):
        disk.remove_directory(os.path.dirname(kept))
    _warn_of(undeletable, outcome)
    cleanups.write(worktree, journal)


def _warn_of(undeletable: dict[str, str], outcome: StoredOutcome) -> None:
    for path, reason in list(undeletable.items())[:_NAMED_UNDELETABLE]:
        if (
            warning := path_as_text(f"{path} could not be removed: {reason}")
        ) not in outcome.warnings:
            outcome.warnings.append(warning)


def _require_unchanged(record: WorkerRecord, journal: CleanupRecord) -> str | None:
    """Raise if anything has changed since the rescue. Return the branch's tip."""
    if journal.outcome.kept_whole or not os.path.isdir(record.worktree.common_dir):
        return None
    now = snapshot.take(record.worktree, record.admitted_at)
    if now.tree not in (None, journal.tree) or any(t.sha not in journal.seen for t in now.tips):
        raise RESCUE_FAILED("something changed the worktree after the worker was stopped")
    return next((tip.sha for tip in now.tips if tip.kind == "branch"), None)


def _untouched_submodules(worktree: Worktree, journal: CleanupRecord) -> Untouched:
    """Return what may be deleted of the submodules.

    If git cannot tell, or an earlier try has moved the files, every submodule is kept.
    """
    if journal.tree and os.path.isdir(worktree.path):
        with suppress(OrcaError):
            return submodule_work.untouched(worktree, journal.seen)
    return Untouched()


def _move_aside(worktree: Worktree) -> None:
    kept = cleanups.kept_directory(worktree)
    # Under this lock no job can be admitted to the worktree, as `spawn --resume` would be.
    with registry.admission():
        occupants.refuse_if_in_use(worktree)
        if os.path.isdir(worktree.path):
            durable.make_directories(os.path.dirname(kept))
            disk.rename(worktree.path, kept)
            disk.sync_directory(os.path.dirname(kept))


def _remove_git_dir(
    worktree: Worktree, outcome: StoredOutcome, untouched: Untouched, on_skip: OnSkip
) -> None:
    """Make git forget the worktree. Parts that may hold commits go to the kept directory."""
    kept = cleanups.kept_directory(worktree)
    if outcome.kept_whole:
        source, destination = worktree.git_dir, f"{kept}/{_GIT_DIR}"
    else:  # A worktree keeps its submodules' commits in its own git directory.
        source, destination = f"{worktree.git_dir}/modules", f"{kept}/{_SUBMODULES}"
    if os.path.isdir(source) and not untouched.is_all:
        durable.make_directories(kept)
        if os.path.islink(destination):  # The move would follow it.
            disk.unlink(destination)
        shutil.move(source, destination)
    # Rename it first, since half a git directory would stop the next try's look at it.
    doomed = f"{worktree.clone.orchestration_dir}/removed-{os.path.basename(worktree.path)}"
    with clones.locked(worktree.clone), suppress(FileNotFoundError):
        disk.rename(worktree.records_dir, doomed)
    remove_what_we_can(doomed, on_skip)


def _remove_branch(worktree: Worktree, tip: str, outcome: StoredOutcome) -> None:
    git = worktree.clone.git
    with clones.locked(worktree.clone):
        if f"branch {worktree.ref}" in git("worktree", "list", "--porcelain").splitlines():
            outcome.warnings.append(f"{worktree.branch} is checked out elsewhere, and was kept")
            return
        git.attempt("config", "--local", "--remove-section", f"branch.{worktree.branch}")
        # Or the next worker on a branch of this name could seem to have pushed.
        if git.ref(pushed := f"refs/remotes/origin/{worktree.branch}") == tip:
            git(*NO_HOOKS, "update-ref", "-d", pushed)
        git(*NO_HOOKS, "update-ref", "-d", worktree.ref, tip)


def _thin_out(
    worktree: Worktree, journal: CleanupRecord, spare: list[str], on_skip: OnSkip
) -> None:
    """Delete the files that the rescued tree holds, and those in `spare`, which exist elsewhere."""
    captured = []
    if journal.tree and os.path.isdir(worktree.common_dir):
        captured = worktree.clone.git("ls-tree", "-rz", "--name-only", journal.tree).split("\0")
    captured += spare
    sorting = leftovers.Sorting(cleanups.kept_directory(worktree), captured, journal.captured_at)
    sorting.remove_spare(on_skip)
    rescue.note_kept(journal.outcome, worktree, sorting.kept)
    if os.path.isdir(kept := cleanups.kept_directory(worktree)):
        journal.outcome.kept_directory = kept  # So that `gc` tries what was undeletable again.
    # If nothing else is kept there. Under this lock no other cleanup is about to move in.
    with registry.admission(), suppress(OSError):
        disk.remove_directory(os.path.dirname(cleanups.kept_directory(worktree)))
