"""Everything that removing a worktree and its branch would destroy, as commits.

The worker's own index and files are only read. The same contents always give the same commits, so
a second snapshot shows whether anything has changed since the first.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store import durable
from node_agent.system.store.text import path_as_text, printable
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import Checkout, Git
from node_agent.workers.repos import copied_files, importing
from node_agent.workers.repos.worktrees import Worktree

_AUTOSTASHES = ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH")
_OWN_REFS = ("refs/worktree", "refs/bisect", "refs/rewritten")
_TAIL_BYTES = 64 << 10


class Tip(Struct):
    """A commit to rescue. `kind` is a word for its ref's name, and `holds` a phrase for people."""

    kind: str
    sha: str
    holds: str


class WorkSnapshot(Struct):
    tips: list[Tip]
    # Every file that is neither ignored nor in a nested repository.
    tree: str | None = None
    warnings: list[str] = []


def take(worktree: Worktree, when: float) -> WorkSnapshot:
    tips = commits(worktree)
    if not os.path.isdir(worktree.git_dir):
        return WorkSnapshot(tips)
    if all(tip.kind != "branch" for tip in tips) and _is_broken_ref(worktree):
        raise TOOL_FAILED(f"{worktree.common_dir}/{worktree.ref} is damaged")
    head = worktree.git().commit("HEAD") or worktree.base_sha
    committed = worktree.git()("rev-parse", f"{head}^{{tree}}")
    with git_bundle.scratch_path(worktree.repository) as index:
        git = worktree.git(GIT_INDEX_FILE=index, **_identity(when))
        warnings = []
        if not copy_index(worktree, git, index):
            git("read-tree", head)
            warnings.append("git's index was damaged, so what was staged is not known")
        copied_files.unstage(git, worktree, head)
        # An index with conflicts is not a tree; the files then hold both sides.
        staged = committed if git("ls-files", "--unmerged") else git("write-tree")
        tree = _add_files(git) if os.path.isdir(worktree.path) else None
    edits = []
    if staged not in (committed, tree):
        edits.append(_as_commit(git, staged, head, "staged", "staged edits"))
    if tree and tree != committed:
        edits.append(_as_commit(git, tree, head, "edits", "uncommitted edits and untracked files"))
    importing.bring(worktree, [tip.sha for tip in edits])
    importing.require_shas([tree] if tree else [])
    return WorkSnapshot([*tips, *edits], tree, warnings)


def commits(worktree: Worktree) -> list[Tip]:
    """Return the commits that only this branch or worktree may refer to. The clone gets them."""
    tip = importing.tip(worktree)
    tips = [Tip("branch", tip, f"the commits of {worktree.branch}")] if tip else []
    if os.path.isdir(worktree.git_dir):
        git = worktree.git()
        others = [name for name in dict.fromkeys(_off_the_branch(git)) if name != tip]
        for sha in git_bundle.known_commits(git, others):
            if sha != tip:
                tips.append(Tip("head", sha, "commits made off the worker's branch"))
        for name in _AUTOSTASHES:
            with suppress(FileNotFoundError):
                sha = _text(worktree.repository, f"{worktree.git_dir}/{name}").strip()
                tips.append(Tip("stash", sha, "edits that a rebase put aside"))
        if worktree.sandboxed:
            tips += [found for found in _of_own_repository(worktree) if found.sha != tip]
        importing.bring(worktree, [found.sha for found in tips if found.sha != tip])
    return tips


def _of_own_repository(worktree: Worktree) -> Iterator[Tip]:
    """Yield what a linked worktree would leave in the clone: other branches, tags and stashes."""
    git, listing = worktree.git(), ("for-each-ref", "--format=%(objectname) %(refname)")
    own = {*git(*listing).split("\n")} - {*worktree.clone.git(*listing).split("\n"), ""}
    # All in one call, since a fetch may have brought thousands of tags.
    peel = "".join(f"{line.replace(' ', '^{commit} ', 1)}\n" for line in sorted(own))
    peeled = git("cat-file", "--batch-check=%(objectname) %(rest)", stdin=os.fsencode(peel))
    for commit, ref in re.findall(r"(?m)^(\w+) (refs/(?!remotes/).+)$", peeled):
        if ref == "refs/stash":
            yield from (Tip("stash", entry, "a stash") for entry in git.reflog(ref, "%H"))
        else:
            yield Tip("ref", commit, f"the commits of {printable(path_as_text(ref))}")
    heads = re.findall(r"(?m)^HEAD (\w+)$", git("worktree", "list", "--porcelain"))[1:]
    for sha in git_bundle.known_commits(git, heads):
        yield Tip("head", sha, "commits made in another worktree of the worker's")


def _text(repository: Checkout, path: str) -> str:
    """Return the end of a file in a git directory."""
    with repository.open_file(path) as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0))
        return file.read(_TAIL_BYTES).decode(errors="replace")


def surviving_commits(worktree: Worktree) -> list[Tip]:
    """Find the last commits of a worktree whose git files are damaged, in its reflogs."""
    names = [worktree.ref]
    own = worktree.repository
    for log in (f"{own.common_dir}/logs/{worktree.ref}", f"{worktree.git_dir}/logs/HEAD"):
        with suppress(OSError, OrcaError):
            last = re.findall(r"(?m)^[0-9a-f]+ ([0-9a-f]{40,64}) ", _text(own, log))[-1:]
            importing.bring(worktree, last)
            names += last
    found = dict.fromkeys(git_bundle.known_commits(worktree.clone.git, names))
    return [Tip("head", sha, "the last commits of the damaged worktree") for sha in found]


def capturable_files(worktree: Worktree) -> list[str]:
    """Return the paths that `take` would put in its tree. Change nothing."""
    if not (os.path.isdir(worktree.git_dir) and os.path.isdir(worktree.path)):
        return []
    listed = worktree.git()("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [path for path in listed.split("\0") if path and not path.endswith("/")]


def _is_broken_ref(worktree: Worktree) -> bool:
    """Detect a branch whose file a crash has emptied, which git reports as not existing."""
    exists = os.path.isfile(f"{worktree.common_dir}/{worktree.ref}")
    return exists and worktree.clone.git.commit(worktree.ref) is None


def _off_the_branch(git: Git) -> Iterator[str]:
    yield from git("for-each-ref", "--format=%(objectname)", *_OWN_REFS).split()
    if head := git.commit("HEAD"):
        yield head
        # A detached HEAD that was left for a branch is remembered only here.
        moves = "\n".join(git.reflog("HEAD", "%gs"))
        yield from re.findall(r"(?m)^checkout: moving from ([0-9a-f]{40,64}) to ", moves)


def copy_index(worktree: Worktree, git: Git, copy: str) -> bool:
    """Copy the worker's index. Return False, and leave no copy, if git cannot use it."""
    try:
        source = worktree.repository.open_file(f"{worktree.git_dir}/index")
    except OSError:
        return False
    with source, open(copy, "xb") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        # With its time, by which git knows which entries it cannot trust.
        os.utime(target.fileno(), ns=(os.fstat(source.fileno()).st_mtime_ns,) * 2)
    if git.attempt("ls-files", "--unmerged").exit_code == 0:
        return True
    durable.remove_file(copy)
    return False


def _add_files(git: Git) -> str:
    entries = git("ls-files", "-z", "-v").split("\0")
    _notice_hidden_edits(git, entries)
    # A container's root may have left files that we cannot read. They are kept on the node.
    tracked = [entry[2:] for entry in entries]
    if unreadable := [path for path in tracked if path and _is_unreadable(git, path)]:
        git("update-index", "--assume-unchanged", "-z", "--stdin", stdin=_listed(unreadable))
    untracked = git("ls-files", "-z", "--others", "--exclude-standard", timeout=TRANSFER_SECONDS)
    # git shows a nested repository as `name/`, and would add only its HEAD's SHA, or fail.
    files = [path for path in untracked.split("\0") if path and not path.endswith("/")]
    files = [path for path in files if not _is_unreadable(git, path)]
    lenient = ("-c", "core.safecrlf=false")
    git(*lenient, "add", "--update", timeout=TRANSFER_SECONDS)
    if files:
        adding = ("update-index", "--add", "--replace", "-z", "--stdin")
        git(*lenient, *adding, stdin=_listed(files), timeout=TRANSFER_SECONDS)
    return git("write-tree")


def _is_unreadable(git: Git, path: str) -> bool:
    """Return whether a file is out of this user's reach.

    The user's own files do not count: the user can correct the mode, and have them rescued.
    """
    try:
        found = os.lstat(f"{git.directory}/{path}")
    except OSError as error:
        return isinstance(error, PermissionError)
    is_anothers_file = stat.S_ISREG(found.st_mode) and found.st_uid != os.getuid()
    return is_anothers_file and not os.access(f"{git.directory}/{path}", os.R_OK)


def _notice_hidden_edits(git: Git, entries: list[str]) -> None:
    """Make git look at files marked assume-unchanged (h, s) or skip-worktree (S, s)."""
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
