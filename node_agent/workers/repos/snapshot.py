"""Everything that removing a worktree and its branch would destroy, as commits.

The worker's own index and files are only read. The same contents always give the same commits, so
a second snapshot shows whether anything has changed since the first.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system import git_bundle
from node_agent.system.git import Git
from node_agent.workers.repos.worktrees import Worktree

_AUTOSTASHES = ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH")
_OWN_REFS = ("refs/worktree", "refs/bisect", "refs/rewritten")


class Tip(Struct):
    """`kind` is a word for a ref's name, and `holds` a phrase for people."""

    kind: str
    sha: str
    holds: str


class Snapshot(Struct):
    tips: list[Tip]
    # Every file that is neither ignored nor in a nested repository.
    tree: str | None = None


def take(worktree: Worktree, when: float) -> Snapshot:
    tips = commits(worktree)
    if not os.path.isdir(worktree.git_dir):
        return Snapshot(tips)
    head = worktree.git().commit("HEAD") or worktree.base_sha
    committed = worktree.git()("rev-parse", f"{head}^{{tree}}")
    with git_bundle.scratch_path(worktree.clone) as index:
        with suppress(FileNotFoundError):
            # With its time, by which git knows which entries it cannot trust.
            shutil.copy2(f"{worktree.git_dir}/index", index)
        git = worktree.git(GIT_INDEX_FILE=index, **_identity(when))
        # An index with conflicts is not a tree; the files then hold both sides.
        staged = git("write-tree") if _is_resolved(git, index) else committed
        tree = _add_files(git) if os.path.isdir(worktree.path) else None
    if staged not in (committed, tree):
        tips.append(_as_commit(git, staged, head, "staged", "staged edits"))
    if tree and tree != committed:
        tips.append(_as_commit(git, tree, head, "edits", "uncommitted edits and untracked files"))
    return Snapshot(tips, tree)


def commits(worktree: Worktree) -> list[Tip]:
    """The commits that only this branch or worktree may refer to. Changes nothing."""
    tip = worktree.clone.git.commit(worktree.ref)
    tips = [Tip("branch", tip, f"the commits of {worktree.branch}")] if tip else []
    if os.path.isdir(worktree.git_dir):
        git = worktree.git()
        for sha in git_bundle.known_commits(git, dict.fromkeys(_off_the_branch(git))):
            if sha != tip:
                tips.append(Tip("head", sha, "commits made off the worker's branch"))
        for name in _AUTOSTASHES:
            with suppress(FileNotFoundError), open(f"{worktree.git_dir}/{name}") as file:
                tips.append(Tip("stash", file.read().strip(), "edits that a rebase put aside"))
    return tips


def capturable_files(worktree: Worktree) -> list[str]:
    """The paths that `take` would put in its tree. Changes nothing."""
    if not (os.path.isdir(worktree.git_dir) and os.path.isdir(worktree.path)):
        return []
    listed = worktree.git()("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [path for path in listed.split("\0") if path and not path.endswith("/")]


def _off_the_branch(git: Git) -> Iterator[str]:
    yield from git("for-each-ref", "--format=%(objectname)", *_OWN_REFS).split()
    if head := git.commit("HEAD"):
        yield head
        # A detached HEAD that was left for a branch is remembered only here.
        moves = "\n".join(git.reflog("HEAD", "%gs"))
        yield from re.findall(r"(?m)^checkout: moving from ([0-9a-f]{40,64}) to ", moves)


def _is_resolved(git: Git, index: str) -> bool:
    return os.path.exists(index) and not git("ls-files", "--unmerged")


def _add_files(git: Git) -> str:
    _notice_hidden_edits(git)
    untracked = git("ls-files", "-z", "--others", "--exclude-standard", timeout=TRANSFER_SECONDS)
    # git shows a nested repository as `name/`, and would add only its HEAD's SHA, or fail.
    files = [path for path in untracked.split("\0") if path and not path.endswith("/")]
    lenient = ("-c", "core.safecrlf=false")
    git(*lenient, "add", "--update", timeout=TRANSFER_SECONDS)
    adding = ("update-index", "--add", "--replace", "-z", "--stdin")
    git(*lenient, *adding, stdin=_listed(files), timeout=TRANSFER_SECONDS)
    return git("write-tree")


def _notice_hidden_edits(git: Git) -> None:
    """git does not look at a file marked assume-unchanged (h, s) or skip-worktree (S, s)."""
    entries = git("ls-files", "-z", "-v").split("\0")
    marked = [entry[2:] for entry in entries if entry.startswith(("h", "s", "S"))]
    if present := [path for path in marked if os.path.lexists(f"{git.directory}/{path}")]:
        for unmark in ("--no-assume-unchanged", "--no-skip-worktree"):
            git("update-index", unmark, "-z", "--stdin", stdin=_listed(present))
        # Unlike `add`, this does not pass over what is outside a sparse checkout.
        git("update-index", "--remove", "-z", "--stdin", stdin=_listed(present))


def _listed(paths: list[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _identity(when: float) -> dict[str, str]:
    fields = {
        "NAME": "orca-fleet",
        "EMAIL": "rescue@orca-fleet.invalid",
        "DATE": f"{when:.0f} +0000",
    }
    return {f"GIT_{who}_{key}": fields[key] for who in ("AUTHOR", "COMMITTER") for key in fields}


def _as_commit(git: Git, tree: str, parent: str, kind: str, holds: str) -> Tip:
    sha = git("commit-tree", "--no-gpg-sign", "-p", parent, "-m", f"Rescue {holds}", tree)
    return Tip(kind, sha, holds)
