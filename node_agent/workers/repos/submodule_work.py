"""The commits that a worker has made inside submodules, which its own branch only points to."""

import os
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from node_agent.protocol.delivery import SubmoduleWork
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import Git
from node_agent.system.tools.submodules import stays_inside
from node_agent.workers.repos import importing
from node_agent.workers.repos.worktrees import Worktree


class Untouched(Struct):
    """What a cleanup may delete of a worktree's submodules."""

    # The committed files, relative to the worktree, of those that hold no work.
    files: list[str] = []
    # Whether that is true of every repository in the worktree's `modules` directory.
    is_all: bool = False


def find(worktree: Worktree, tips: list[str]) -> list[SubmoduleWork]:
    """Return the submodules that have new commits, each parent before its children.

    A commit is new if one of `tips`, or their history since the base, points to it, or if the
    submodule's HEAD, branches or stash have it and its origin does not.
    """
    return [submodule for submodule in _all(worktree, tips) if submodule.commits]


def untouched(worktree: Worktree, tips: list[str]) -> Untouched:
    found = Untouched()
    clean = set()
    for submodule in _all(worktree, tips):
        place = f"{worktree.path}/{submodule.path}"
        git = worktree.git(GIT_DIR=submodule.git_dir, GIT_WORK_TREE=place)
        git.directory = place
        if submodule.base and not submodule.commits and _is_pristine(git, submodule.base):
            clean.add(submodule.git_dir)
            names = [".git", *git("ls-files", "-z").split("\0")]
            found.files += [f"{submodule.path}/{name}" for name in names if name]
    found.is_all = clean.issuperset(_git_directories(f"{worktree.git_dir}/modules"))
    return found


def _is_pristine(git: Git, base: str) -> bool:
    """Return whether no commit, even a discarded one, and no edit exists only here."""
    own = git.attempt("rev-list", "-1", "--branches", "--reflog", "--not", "--remotes", base)
    edits = git.attempt(
        "status", "--porcelain", "--untracked-files=no", "--ignore-submodules=dirty"
    )
    flags = git.attempt("ls-files", "-v")
    if own.exit_code or edits.exit_code or flags.exit_code:
        return False
    # Any other letter marks a file whose edits git does not look for.
    has_hidden = re.search(rb"(?m)^[^H]", flags.stdout) is not None
    return not (own.stdout or edits.stdout or has_hidden)


def _git_directories(modules: str) -> Iterator[str]:
    for directory, children, files in os.walk(modules):
        if "objects" in children or "HEAD" in files:
            yield os.path.realpath(directory)
            children[:] = [name for name in children if name == "modules"]


def _all(worktree: Worktree, tips: list[str]) -> list[SubmoduleWork]:
    signs = (f"{worktree.git_dir}/modules", f"{worktree.path}/.gitmodules")
    if not (os.path.isdir(worktree.common_dir) and any(map(os.path.exists, signs))):
        return []
    top = SubmoduleWork(names=[], path="", git_dir=worktree.git_dir, base=worktree.base_sha)
    return list(_children(worktree, worktree.clone.git, top, tips))


def _children(
    worktree: Worktree, git: Git, parent: SubmoduleWork, tips: list[str]
) -> Iterator[SubmoduleWork]:
    bases = git_bundle.known_commits(git, filter(None, [parent.base]))
    tips = git_bundle.known_commits(git, tips)
    for name, path in _declared(git, [*bases, *tips]).items():
        whole_path = os.path.join(parent.path, path)
        git_dir = _git_dir(f"{worktree.path}/{whole_path}", f"{parent.git_dir}/modules/{name}")
        if git_dir is None or not worktree.contains(git_dir):
            continue
        inner = worktree.repository_at(git_dir).git
        child = SubmoduleWork(
            names=[*parent.names, name],
            path=whole_path,
            git_dir=git_dir,
            url=inner.origin_url(),
            base=_gitlink(git, bases[0], path) if bases else None,
        )
        _add_commits(inner, child, _gitlinks_since(git, bases, tips, path))
        yield child
        yield from _children(worktree, inner, child, child.commits)


def _declared(git: Git, commits: Iterable[str]) -> dict[str, str]:
    """Return the path of each submodule by its name. A later commit overrides an earlier."""
    found = {}
    for commit in commits:
        for key, path in git.config(f"{commit}:.gitmodules").items():
            matched = re.fullmatch(r"submodule\.(.+)\.path", key)
            if matched and stays_inside(matched[1]) and stays_inside(path):
                found[matched[1]] = path.rstrip("/")
    return found


def _git_dir(place: str, usual: str) -> str | None:
    # One that was cloned first and added later keeps its .git directory.
    for candidate in (f"{place}/.git", usual):
        if os.path.isdir(f"{candidate}/objects"):
            return os.path.realpath(candidate)
    return None


def _gitlink(git: Git, commit: str, path: str) -> str | None:
    entry = git("--literal-pathspecs", "ls-tree", commit, "--", path).split()
    return entry[2] if entry[:1] == ["160000"] else None


def _gitlinks_since(git: Git, bases: list[str], tips: list[str], path: str) -> list[str]:
    if not tips:
        return []
    walk = ("--literal-pathspecs", "rev-list", "--full-history", *tips, "--not", *bases, "--", path)
    changing = git(*walk, timeout=TRANSFER_SECONDS).split()
    return list(filter(None, (_gitlink(git, commit, path) for commit in changing)))


def _add_commits(git: Git, submodule: SubmoduleWork, pointed_to: list[str]) -> None:
    def has_more(sha: str, *than: str) -> bool:
        return bool(git("rev-list", "--max-count=1", sha, "--not", *than))

    base = git_bundle.known_commits(git, filter(None, [submodule.base]))
    branches = git("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/stash").split()
    linked = [sha for sha in git_bundle.known_commits(git, pointed_to) if has_more(sha, *base)]
    candidates = dict.fromkeys([*linked, *git_bundle.known_commits(git, ["HEAD", *branches])])
    unpushed = [sha for sha in candidates if has_more(sha, "--remotes", *base)]
    if commits := [*linked, *unpushed]:
        submodule.commits = git("merge-base", "--independent", *commits).split()
        importing.require_shas([*submodule.commits, *linked])
        submodule.is_pushed = not unpushed
        submodule.linked = linked


def name_commits(git: Git, commits: list[str]) -> list[str]:
    """Give each commit a ref, which bundles and fetches need, and return the refs."""
    refs = [f"refs/orca/sent/{sha}" for sha in commits]
    for ref, sha in zip(refs, commits, strict=True):
        git.keep(ref, sha)
    return refs
