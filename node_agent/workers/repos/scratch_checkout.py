"""A temporary worktree that holds exactly one commit, beside a worker's own."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from node_agent.system.store.removing import remove_what_we_can
from node_agent.system.tools import lfs_objects
from node_agent.system.tools.git import Checkout, Git, unconfined
from node_agent.system.tools.submodules import SubmoduleStore
from node_agent.workers.repos import clones, importing, submodule_work, worktrees
from node_agent.workers.repos.worktrees import Worktree

_SUFFIX = ".scratch-"


@contextmanager
def scratch_checkout(worktree: Worktree, commit: str) -> Iterator[Worktree]:
    """Check `commit` out with no filters or hooks. Hold the verify lock.

    It holds the worker's code, so it is sandboxed if the worker is.
    """
    remove_all(worktree)
    # A new name each time, since an earlier one may hold files that we cannot delete.
    path = f"{worktree.path}{_SUFFIX}{os.urandom(3).hex()}"
    scratch = replace(worktree, path=path, base_sha=commit)
    try:
        with clones.locked(worktree.clone):
            worktrees.register(scratch, worktree.clone.git, detached=True)
        worktrees.check_out(Git(path, wrap=unconfined), "--force")
        share_submodule_commits(worktree, commit)
        yield scratch
    finally:
        remove_all(worktree)


def remove_all(worktree: Worktree) -> None:
    """Remove this worker's scratch checkouts, including any that a killed process has left."""
    for place in (worktree.records_dir, worktree.path):
        for path in glob.glob(f"{glob.escape(place)}{_SUFFIX}*"):
            remove_what_we_can(path, lambda _path, _reason: None)


def share_submodule_commits(worktree: Worktree, commit: str) -> None:
    """Copy the worker's submodule commits to the clone's stores, which fill checkouts."""
    for submodule in submodule_work.find(worktree, [commit]):
        store = SubmoduleStore(worktree.clone, submodule.names)
        source = worktree.repository_at(submodule.git_dir)
        with store.locked():
            store.create(commit)
            refs = submodule_work.name_commits(source.git, submodule.commits)
            importing.fetch(store.git, source, refs, "--update-shallow")
            new = [*submodule.commits, "--not", "--all"]
            oids = lfs_objects.referenced(store.git, new)
            for sha in {*submodule.commits, *submodule.linked}:
                store.keep(sha)
        lfs_objects.copy(source, Checkout(store.directory, store.directory), oids)
