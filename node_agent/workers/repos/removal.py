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
from node_agent.system import disk, durable, failures
from node_agent.workers import leases
from node_agent.workers.record import WorkerRecord
from node_agent.workers.repos import cleanups, clones, leftovers, rescue, snapshot
from node_agent.workers.repos.cleanups import CleanupRecord
from node_agent.workers.repos.worktrees import Worktree

_SUBMODULES = ".git-modules"


def remove(record: WorkerRecord, fetched: list[str]) -> Cleanup:
    worktree = record.worktree
    journal = cleanups.read(worktree)
    if journal is None or any(ref.sha not in fetched for ref in journal.outcome.rescue_refs):
        raise RESCUE_FAILED("not every rescue ref has been fetched", "Repeat the command.")
    if journal.finished_at:
        return journal.outcome
    try:
        tip = _require_unchanged(record, journal)
        _move_aside(worktree)
    except (OrcaError, OSError) as error:
        raise rescue.failed(record, error) from error
    try:
        if os.path.isdir(worktree.common_dir):
            _forget(worktree, tip, journal.outcome)
        _thin_out(worktree, journal)
        leases.release(record)
        journal.outcome.state, journal.finished_at = "cleaned", time.time()
        cleanups.write(worktree, journal)
    except (OrcaError, OSError) as error:
        raise CLEANUP_INCOMPLETE(
            f"{record.session} is only partly removed: {failures.explain(error).message}",
            "Its work is safe. Mend that, and repeat the command.",
        ) from error
    return journal.outcome


def _require_unchanged(record: WorkerRecord, journal: CleanupRecord) -> str | None:
    """The branch's tip, which like all else must be as it was rescued."""
    if not os.path.isdir(record.worktree.common_dir):
        return None
    now = snapshot.take(record.worktree, record.admitted_at)
    if now.tree not in (None, journal.tree) or any(t.sha not in journal.seen for t in now.tips):
        raise RESCUE_FAILED("something changed the worktree after the worker was stopped")
    return next((tip.sha for tip in now.tips if tip.kind == "branch"), None)


def _move_aside(worktree: Worktree) -> None:
    kept = cleanups.kept_directory(worktree)
    # Under this lock no job can be admitted to the worktree, as `spawn --resume` would be.
    with registry.admission():
        rescue.refuse_if_in_use(worktree)
        if os.path.isdir(worktree.path):
            durable.make_directories(os.path.dirname(kept))
            disk.rename(worktree.path, kept)
            disk.sync_directory(os.path.dirname(kept))


def _forget(worktree: Worktree, tip: str | None, outcome: Cleanup) -> None:
    # A worktree keeps its submodules' commits in its own git directory.
    if os.path.isdir(modules := f"{worktree.git_dir}/modules"):
        durable.make_directories(kept := cleanups.kept_directory(worktree))
        shutil.move(modules, f"{kept}/{_SUBMODULES}")
    git = worktree.clone.git
    with clones.locked(worktree.clone):
        # With one rename, since half a git directory would stop the next try's look at it.
        doomed = f"{worktree.clone.orchestration_dir}/removed-worktree"
        durable.remove_tree(doomed)
        with suppress(FileNotFoundError):
            disk.rename(worktree.git_dir, doomed)
        durable.remove_tree(doomed)
        if tip is None:
            return
        if f"branch {worktree.ref}" in git("worktree", "list", "--porcelain").splitlines():
            outcome.warnings.append(f"{worktree.branch} is checked out elsewhere, and was kept")
            return
        git.attempt("config", "--local", "--remove-section", f"branch.{worktree.branch}")
        # Or the next worker on a branch of this name could seem to have pushed.
        if git.commit(pushed := f"refs/remotes/origin/{worktree.branch}") == tip:
            git("update-ref", "-d", pushed)
        git("update-ref", "-d", worktree.ref, tip)


def _thin_out(worktree: Worktree, journal: CleanupRecord) -> None:
    captured = []
    if journal.tree and os.path.isdir(worktree.common_dir):
        captured = worktree.clone.git("ls-tree", "-rz", "--name-only", journal.tree).split("\0")
    sorting = leftovers.Sorting(cleanups.kept_directory(worktree), captured, journal.captured_at)
    sorting.remove_spare()
    rescue.note_kept(journal.outcome, worktree, sorting.kept)
    # If nothing else is kept there. Under this lock no other cleanup is about to move in.
    with registry.admission(), suppress(OSError):
        disk.remove_directory(os.path.dirname(cleanups.kept_directory(worktree)))
