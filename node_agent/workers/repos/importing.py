"""Bringing a worker's commits into the node's clone, where git can safely read them.

A linked worktree commits there in the first place. A sandboxed worker's repository is treated as a
hostile remote: its side of the fetch runs in the sandbox, and ours checks every object.
"""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store import locks
from node_agent.system.tools.git import NO_HOOKS, Checkout, Git
from node_agent.workers.repos import refs
from node_agent.workers.repos.worktrees import Worktree

_SHA = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# One worker must not hold up a listing of all. What takes longer comes with `collect` or `diff`.
_STATUS_SECONDS = 20
_FETCH_SETTINGS = ("protocol.file.allow=always", "gc.auto=0", "maintenance.auto=false")
# Old histories often have these, and they do no harm.
_HARMLESS_FLAWS = (
    *("badDate", "badEmail", "badName", "badTimezone", "missingEmail", "missingNameBeforeEmail"),
    *("missingSpaceBeforeDate", "missingSpaceBeforeEmail", "zeroPaddedDate", "zeroPaddedFilemode"),
)
_CHECKS = ("fetch.fsckObjects=true", *(f"fetch.fsck.{flaw}=ignore" for flaw in _HARMLESS_FLAWS))


def tip(worktree: Worktree) -> str | None:
    """Return the last commit of the worker's branch. The clone then has it, at `worktree.ref`."""
    update_branch(worktree, TRANSFER_SECONDS)
    return worktree.clone.git.commit(worktree.ref)


def update_branch(worktree: Worktree, timeout: float = _STATUS_SECONDS) -> None:
    """Make the clone's branch follow the worker's. If it has not moved, this starts no program."""
    if not _has_own_repository(worktree):
        return
    if _own_tip(worktree) == refs.read(worktree.clone, worktree.pin("imported")):
        return
    with locks.locked(f"{worktree.records_dir}/import.lock", timeout):
        old, new = refs.read(worktree.clone, worktree.pin("imported")), _own_tip(worktree)
        if new == old:
            return
        if new:
            bring(worktree, [new], timeout)
            _follow_origin(worktree)
        elif worktree.repository.git.commit(worktree.ref):  # This fails if more has gone.
            return
        _move_branch(worktree, old, new)


def bring(worktree: Worktree, commits: Sequence[str], timeout: float = TRANSFER_SECONDS) -> None:
    """Give the clone these commits of the worker's, with their history and Git LFS objects."""
    if not (commits and _has_own_repository(worktree)):
        return
    from node_agent.system.tools import git_bundle, lfs_objects

    clone, source = worktree.clone, worktree.repository
    fetch(clone.git, source, require_shas(commits), timeout=timeout)
    # git only warns if it has refused a commit for its shallow history.
    if broken := [sha for sha in commits if not git_bundle.is_whole(clone.git, sha)]:
        raise TOOL_FAILED(f"{worktree.path} lacks part of the history of {broken[0][:12]}")
    if os.path.isdir(f"{worktree.git_dir}/lfs/objects"):
        new = [*commits, "--not", worktree.base_sha, "--remotes"]
        lfs_objects.copy(source, clone, lfs_objects.referenced(clone.git, new))


def fetch(
    into: Git,
    source: Checkout,
    wanted: Sequence[str],
    *options: str,
    timeout: float = TRANSFER_SECONDS,
) -> None:
    """Fetch refs or commits from a repository of a worker's, and write no ref."""
    from urllib.parse import quote

    serve = source.git.command_line("-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack")
    settings = [*_FETCH_SETTINGS, *(_CHECKS if source.git.wrap else ())]
    into(
        *NO_HOOKS,
        *(word for setting in settings for word in ("-c", setting)),
        *("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *options),
        f"--upload-pack={shlex.join(serve)}",
        # Given a plain path, our own git would look at what is there.
        f"file://{quote(os.fsencode(source.common_dir))}",
        *wanted,
        timeout=timeout,
    )


def require_shas(words: Sequence[str]) -> Sequence[str]:
    """Return `words`, which came from a worker, once it is sure that none is an option or a ref."""
    if not all(map(_SHA.fullmatch, words)):
        raise TOOL_FAILED("the worker's repository names a commit by something that is not a SHA")
    return words


def _has_own_repository(worktree: Worktree) -> bool:
    return worktree.sandboxed and os.path.isdir(worktree.git_dir)


def _own_tip(worktree: Worktree) -> str | None:
    damaged = f"{worktree.git_dir}/{worktree.ref} is damaged"
    try:
        found = refs.read(worktree.repository, worktree.ref)
    except OSError as error:
        raise TOOL_FAILED(f"{damaged}: {error.strerror}") from error
    if found is not None and not _SHA.fullmatch(found):
        raise TOOL_FAILED(damaged)
    return found


def _move_branch(worktree: Worktree, old: str | None, new: str | None) -> None:
    """Move or delete the clone's branch, unless somebody else has committed to it."""
    git, none = worktree.clone.git, "0" * len(worktree.base_sha)
    actual = git.commit(worktree.ref)
    if actual not in (old, new, None):
        raise TOOL_FAILED(
            f"{worktree.branch} has been moved in {worktree.root}, and not by its worker",
            f"Rename it there, to keep those commits: git branch -m {worktree.branch} NAME",
        )
    updates = f"update {worktree.ref} {new or none} {actual or none}\n"
    updates += f"update {worktree.pin('imported')} {new or none}\n"
    reason = ("-m", "orca-fleet: imported")
    git(*NO_HOOKS, "update-ref", *reason, "--stdin", stdin=os.fsencode(updates))


def _follow_origin(worktree: Worktree) -> None:
    """Fetch the base branch if the worker has built on later commits of it than the clone has.

    Those are not its own work. But we ask origin, or a worker could pass its commits off as those.
    """
    git, (remote, _, branch) = worktree.clone.git, worktree.base_ref.partition("/")
    upstream = f"refs/remotes/{worktree.base_ref}"
    with suppress(OrcaError, OSError):
        claimed = refs.read(worktree.repository, upstream)
        if remote != "origin" or not claimed or claimed == refs.read(worktree.clone, upstream):
            return
        require_shas([claimed])
        if (
            git.commit(claimed)
            and git.ask("merge-base", "--is-ancestor", claimed, upstream) is None
        ):
            worktree.clone.fetch(branch)
