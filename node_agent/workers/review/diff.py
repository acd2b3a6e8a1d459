"""A worker's work as a diff against its base. Its files, index and refs are only read."""

import os
from collections.abc import Callable
from contextlib import suppress

from node_agent.protocol.errors import NOT_FOUND, USAGE, OrcaError
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.protocol.review import MAX_DIFF_FILES, Diff, FileChange, ReadDiff
from node_agent.system.store.text import path_as_text
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import NO_HOOKS, Checkout, Git
from node_agent.workers.cleanup import snapshot
from node_agent.workers.repos import cleanups, importing
from node_agent.workers.repos.worktrees import Worktree
from node_agent.workers.results import work

_SETTINGS = (
    *NO_HOOKS,
    *("-c", "core.quotePath=off"),
    *("-c", "core.safecrlf=false"),
    # A split index would write its shared part into the worker's git directory.
    *("-c", "core.splitIndex=false"),
    # A larger file is shown as binary, so that git does not load a data set to compare it.
    *("-c", "core.bigFileThreshold=8m"),
)
# The node's git config must not change the format, nor name a program to run.
_FORMAT = (
    *("--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short"),
    *("--src-prefix=a/", "--dst-prefix=b/"),
)


def read(worktree: Worktree, request: ReadDiff, hide_keys: Callable[[str], str]) -> Diff:
    if any(not path or "\0" in path for path in request.paths):
        raise USAGE("a path is empty, or holds a NUL character")
    # After a cleanup, a branch of this name is another worker's.
    tip = None if cleanups.is_done(worktree) else importing.tip(worktree)
    if tip is None:
        raise NOT_FOUND(
            f"{request.session} has been cleaned up, or its branch {worktree.branch} is gone",
            "What was landed or collected is in your own repository: see `git log --all`.",
        )
    if not (os.path.isdir(worktree.path) and os.path.isdir(worktree.git_dir)):
        diff = _of_commits(worktree, tip, request)
        diff.warnings.append(f"{worktree.path} is gone, so only commits are shown")
    elif worktree.sandboxed and _has_committed_all(worktree):
        diff = _of_commits(worktree, tip, request)  # No setting of the worker's can falsify this.
    else:
        diff = _of_files(worktree, tip, request)
        if worktree.sandboxed:
            diff.warnings.append(
                "not all is committed, so this diff comes from the worker's own repository. "
                f"`orca-ctl collect {request.session}` fetches exactly what would land"
            )
    diff.text = hide_keys(diff.text)
    return diff


def _has_committed_all(worktree: Worktree) -> bool:
    with suppress(OrcaError):
        return not (work.uncommitted(worktree) or work.stray_head(worktree))
    return False


def _of_commits(worktree: Worktree, tip: str, request: ReadDiff) -> Diff:
    clone = worktree.clone
    return _compare(clone, clone.git, [work.fork_point(worktree, tip), tip], request)


def _of_files(worktree: Worktree, tip: str, request: ReadDiff) -> Diff:
    """Compare the files as they are now, through a copy of the index that lists new ones too."""
    head = worktree.git().commit("HEAD") or tip
    if head != tip:
        importing.bring(worktree, [head])
    with git_bundle.scratch_path(worktree.repository) as index:
        git = worktree.git(GIT_INDEX_FILE=index)
        if not snapshot.copy_index(worktree, git, index):
            git(*_SETTINGS, "read-tree", head)
        adding = ("add", "--intent-to-add", "--ignore-errors", "--no-warn-embedded-repo", ".")
        added = git.attempt(*_SETTINGS, *adding, timeout=TRANSFER_SECONDS)
        diff = _compare(worktree.repository, git, [work.fork_point(worktree, head)], request)
    if added.exit_code:
        diff.warnings.append(f"some untracked files are left out: {added.stderr_text}")
    if warning := work.stray_head(worktree):
        diff.warnings.append(warning)
    return diff


def _compare(repository: Checkout, git: Git, commits: list[str], request: ReadDiff) -> Diff:
    def run(*options: str) -> str:
        arguments = ("diff", *_FORMAT, *options, *commits, "--", *request.paths)
        return git(*_SETTINGS, *arguments, timeout=TRANSFER_SECONDS)

    counted = list(filter(None, run("--numstat", "-z", "--no-renames").split("\0")))
    # Through a file, because a diff may be far larger than the reply.
    with git_bundle.scratch_path(repository) as output:
        run("--stat=100" if request.stat else "--patch", "--find-renames", f"--output={output}")
        with repository.open_file(output) as file:
            text = file.read(request.max_bytes + 1)
    is_cut = len(text) > request.max_bytes
    if is_cut:  # At the end of a line, since half of a key would not be recognised.
        text = text[: text.rfind(b"\n", 0, request.max_bytes) + 1]
    return Diff(
        session=request.session,
        base_sha=commits[0],
        text=text.decode(errors="backslashreplace"),
        files=[_file_change(line) for line in counted[:MAX_DIFF_FILES]],
        files_changed=len(counted),
        truncated=is_cut,
    )


def _file_change(numstat: str) -> FileChange:
    added, removed, path = numstat.split("\t", 2)
    if added == "-":
        return FileChange(path_as_text(path), None, None)
    return FileChange(path_as_text(path), int(added), int(removed))
