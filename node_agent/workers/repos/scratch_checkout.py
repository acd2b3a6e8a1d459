"""A temporary worktree that holds exactly one commit, beside a worker's own."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store import disk, durable
from node_agent.system.store.removing import remove_what_we_can
from node_agent.system.tools import git_lfs, lfs_objects
from node_agent.system.tools.git import NO_HOOKS, Checkout, Git
from node_agent.system.tools.submodules import SubmoduleStore
from node_agent.workers.repos import clones, submodule_work, worktrees
from node_agent.workers.repos.worktrees import Worktree

_SUFFIX = ".scratch-"


@contextmanager
def scratch_checkout(worktree: Worktree, commit: str) -> Iterator[str]:
    """Check `commit` out with no filters or hooks, and yield the path. Hold the verify lock."""
    remove_all(worktree)
    # A new name each time, since an earlier one may hold files that we cannot delete.
    path = f"{worktree.path}{_SUFFIX}{os.urandom(3).hex()}"
    try:
        with clones.locked(worktree.clone):
            worktree.clone.git(
                *NO_HOOKS, "worktree", "add", "--no-checkout", "--detach", path, commit
            )
        worktrees.check_out(Git(path), "--force")
        share_submodule_commits(worktree, commit)
        yield path
    finally:
        remove_all(worktree)


def remove_all(worktree: Worktree) -> None:
    """Remove this worker's scratch checkouts, including any that a killed process has left."""
    for place in (worktree.git_dir, worktree.path):
        for path in glob.glob(f"{glob.escape(place)}{_SUFFIX}*"):
            remove_what_we_can(path, lambda _path, _reason: None)


def share_submodule_commits(worktree: Worktree, commit: str) -> None:
    """Copy the worker's submodule commits to the clone's stores, which fill checkouts."""
    for submodule in submodule_work.find(worktree, [commit]):
        store = SubmoduleStore(worktree.clone, submodule.names)
        source = Checkout(submodule.git_dir, submodule.git_dir)
        with store.locked():
            store.create(commit)
            # The environment forbids the file transport for the URLs of .gitmodules. This is ours.
            allowed = ("-c", "protocol.file.allow=always", *NO_HOOKS)
            refs = submodule_work.name_commits(source.git, submodule.commits)
            fetch = ("fetch", "--quiet", "--no-tags", "--update-shallow", submodule.git_dir, *refs)
            store.git(*allowed, *fetch, timeout=TRANSFER_SECONDS)
            new = [*submodule.commits, "--not", "--all"]
            oids = lfs_objects.referenced(store.git, new)
            for sha in {*submodule.commits, *submodule.linked}:
                store.keep(sha)
        _link_lfs_objects(source, Checkout(store.directory, store.directory), oids)


def _link_lfs_objects(source: Checkout, destination: Checkout, oids: list[str]) -> None:
    ours, theirs = (git_lfs.objects_directory(c.git, c.common_dir) for c in (source, destination))
    for oid in oids:
        durable.make_directories(os.path.dirname(path := git_lfs.object_path(theirs, oid)), 0o777)
        with suppress(FileNotFoundError, FileExistsError):
            disk.link(git_lfs.object_path(ours, oid), path)
