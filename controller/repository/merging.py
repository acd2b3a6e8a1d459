"""Merging a worker's commits into a branch's tip, without touching a ref or the user's checkout.

Only the worker's own commits land. If it started from commits that the target lacks, such as a
snapshot of uncommitted files or another worker's branch, its commits are copied onto the target.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from controller.repository.committing import describe, make_commit
from controller.repository.snapshot_base import snapshot_parent, snapshots_in
from node_agent.protocol.errors import TOOL_FAILED
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store import durable
from node_agent.system.store.text import path_as_text
from node_agent.system.tools import git_bundle, git_filters
from node_agent.system.tools.git import Checkout, Git

# The user's settings for their own index and files must not apply to our temporary ones.
_PLAIN_INDEX = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")


class MergeConflictError(Exception):
    """git could not merge `paths`. `report` is what it said about them."""

    def __init__(self, paths: list[str], report: str) -> None:
        super().__init__(report)
        self.paths = paths
        self.report = report


class Merge:
    """The merge of `tip` into the commit `target`, less what is in the history of `left_out`."""

    def __init__(self, home: Checkout, target: str, tip: str, left_out: Sequence[str]) -> None:
        self._home = home
        self._git = home.git
        self._target = target
        self._tip = tip
        self._bases = (self._git.ask("merge-base", "--all", tip, target, *left_out) or "").split()
        if not self._bases:
            raise TOOL_FAILED(
                "the worker's branch and the target have no commit in common",
                "Name another branch with --into. In a shallow clone, run `git fetch --unshallow`.",
            )
        self._own_commits = [tip, "--not", target, *self._bases]
        # A real merge would bring these into the target's history.
        self.foreign_bases = [sha for sha in self._bases if not is_ancestor(self._git, sha, target)]

    def count_left_out(self, landed: list[str]) -> int:
        """Count the commits below the worker's own that the target lacks, less any snapshot.

        The target has copies of the commits in `landed`.
        """
        if not self.foreign_bases:
            return 0
        revisions = (*self.foreign_bases, "--not", self._target, *landed)
        count = int(self._git("rev-list", "--count", *revisions, "--"))
        return count - len(snapshots_in(self._git, *revisions))

    def changes_nothing(self) -> bool:
        """Return whether the worker's commits undo each other."""
        trees = self._git("rev-parse", f"{self._tip}^{{tree}}", f"{self._bases[0]}^{{tree}}")
        return len(set(trees.split())) == 1

    def tree(self) -> str:
        """Return the merged tree, or raise ConflictError."""
        return _merge_trees(self._home, self._bases, self._target, self._tip)

    def snapshot_copy(self, base: str) -> str | None:
        """Return the worker's commit that carries a snapshot of uncommitted files, if one does.

        A rebase copies the snapshot with its message. After `git reset`, only its files tell.
        """
        git = self._git
        if copies := snapshots_in(git, *self._own_commits):
            return copies[0]
        parent = snapshot_parent(git, base)
        if parent is None or is_ancestor(git, base, self._tip):
            return None
        uncommitted = changed_paths(git, parent, base).keys()
        as_in_snapshot = uncommitted - changed_paths(git, base, self._tip).keys()
        carried = as_in_snapshot & changed_paths(git, self._target, self._tip).keys()
        return self._tip if carried & changed_paths(git, self._bases[0], self._tip).keys() else None

    def commit(self, tree: str, *, branch: str, name: str, squash: bool) -> str:
        """Return a descendant of the target that has `tree`, shaped as the user's settings ask.

        `branch` is the target's name and `name` is that of the worker's branch.
        """
        policy = self._fast_forward_policy(branch)
        if squash:
            return self._squash(tree)
        if self._bases == [self._target] and policy != "never":
            return self._tip
        if self.foreign_bases or policy == "only":
            return self._copy_commits(tree) or self._squash(tree)
        message = f"Merge branch '{name}' into {branch}"
        return make_commit(self._home, tree, [self._target, self._tip], message)

    def _fast_forward_policy(self, branch: str) -> str:
        settings = self._git.config()
        options = settings.get(f"branch.{branch}.mergeoptions", "").split()
        if "--ff-only" in options or "--no-ff" in options:
            return "only" if "--ff-only" in options else "never"
        value = settings.get("merge.ff", "true").lower()
        return "never" if value in ("false", "no", "off", "0") else value

    def _copy_commits(self, tree: str) -> str | None:
        """Cherry-pick each commit onto the target. Return None unless that ends in `tree`."""
        listed = self._git("rev-list", "--reverse", "--topo-order", "--parents", *self._own_commits)
        commits = [line.split() for line in listed.splitlines()]
        if any(len(commit_and_parents) != 2 for commit_and_parents in commits):
            return None
        head = self._target
        for commit, parent in commits:
            try:
                picked = _merge_trees(self._home, [parent], head, commit)
            except MergeConflictError:  # A later commit undoes it, since the whole merged cleanly.
                return None
            if picked != tree_of(self._git, head):
                message = describe(self._git, commit, "%B")
                head = make_commit(self._home, picked, [head], message, author_of=commit)
        return head if tree_of(self._git, head) == tree else None

    def _squash(self, tree: str) -> str:
        """Make one commit, whose message is those of the worker's commits, oldest first."""
        shown = ("--reverse", "--no-merges", "--no-show-signature", "--format=%B")
        message = self._git("log", *shown, *self._own_commits, "--")
        return make_commit(self._home, tree, [self._target], message or "Squash a worker's merges")


def is_ancestor(git: Git, older: str, newer: str) -> bool:
    return older == newer or git.ask("merge-base", "--is-ancestor", older, newer) is not None


def tree_of(git: Git, commit: str) -> str:
    return git("rev-parse", f"{commit}^{{tree}}")


def changed_paths(git: Git, old: str, new: str) -> dict[str, list[str]]:
    """Return, by path, each difference: old mode, new mode, old SHA, new SHA and git's letter."""
    listed = git("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
    fields = listed.split("\0")
    return {path: about[1:].split() for about, path in zip(fields[::2], fields[1::2], strict=False)}


def _merge_trees(home: Checkout, bases: list[str], ours: str, theirs: str) -> str:
    """Merge in a temporary index. `merge-tree --write-tree` would need git 2.40 to take a base."""
    if bases == [ours]:
        return tree_of(home.git, theirs)
    with _empty_worktree(home) as git:
        options = (*_PLAIN_INDEX, *git_filters.without_user_programs(git))
        git(*options, "read-tree", ours, timeout=TRANSFER_SECONDS)
        # git reads merge drivers, such as `union`, from these files. It needs no other on disk.
        if attributes := git(*options, "ls-files", "-z", "--", ":(glob)**/.gitattributes"):
            git(*options, "checkout-index", "-u", "-z", "--stdin", stdin=os.fsencode(attributes))
        merge = ("merge-recursive", *bases, "--", ours, theirs)
        done = git.attempt(*options, *merge, timeout=TRANSFER_SECONDS)
        if done.exit_code == 0:
            return git(*options, "write-tree")
        if done.exit_code != 1:
            raise TOOL_FAILED(f"git could not merge: {done.stderr_text}")
        unmerged = git(*options, "ls-files", "-z", "--unmerged").split("\0")
    paths = dict.fromkeys(entry.partition("\t")[2] for entry in unmerged if entry)
    report = "\n".join(line for line in done.text.splitlines() if "CONFLICT" in line)
    report = report.replace(ours, "the target").replace(theirs, "the worker's branch")
    raise MergeConflictError(list(paths), path_as_text(report))


@contextmanager
def _empty_worktree(home: Checkout) -> Iterator[Git]:
    with git_bundle.scratch_path(home) as index:
        # A fixed place, so that the next merge clears what a killed one left. Hold the land lock.
        directory = f"{home.orchestration_dir}/merging"
        durable.remove_tree(directory)
        durable.make_directories(directory)
        places = {"GIT_DIR": home.git_dir, "GIT_WORK_TREE": directory, "GIT_INDEX_FILE": index}
        try:
            yield Git(directory, env=places)
        finally:
            durable.remove_tree(directory)
