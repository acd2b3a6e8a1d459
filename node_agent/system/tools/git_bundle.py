"""Commits carried between the PM and a node as git bundles, in either direction."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import Data
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store import disk, durable
from node_agent.system.tools.git import Checkout, Git

_CHUNK_BYTES = 1 << 20
_TIPS_OFFERED = 100
_ABANDONED_SECONDS = 4 * TRANSFER_SECONDS


@contextmanager
def scratch_path(checkout: Checkout) -> Iterator[str]:
    """Yield a path for a temporary file in the git directory: /tmp may be too small for it."""
    directory = f"{checkout.orchestration_dir}/scratch"
    durable.make_directories(directory)
    for name in durable.list_directory(directory):
        with suppress(OSError):
            if time.time() - os.lstat(f"{directory}/{name}").st_ctime > _ABANDONED_SECONDS:
                disk.unlink(f"{directory}/{name}")
    path = f"{directory}/{os.urandom(8).hex()}"
    try:
        yield path
    finally:
        durable.remove_file(path)


def known_commits(git: Git, shas: Iterable[str]) -> list[str]:
    """Return those of `shas` that are commits in this repository."""
    asked = "".join(f"{sha}\n" for sha in shas).encode()
    if not asked:
        return []
    answers = git("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=asked)
    return [line.split()[0] for line in answers.splitlines() if line.endswith(" commit")]


def recent_tips(git: Git) -> list[str]:
    """Return commits to tell the other side of, so that it can leave their history out."""
    newest = (f"--count={_TIPS_OFFERED}", "--sort=-committerdate", "--format=%(objectname)")
    return git("for-each-ref", *newest, "refs/remotes").split()


def create(git: Git, path: str, refs: list[str], they_have: Iterable[str]) -> bool:
    """Write a git bundle of what `refs` add to `they_have`. Return False if they add nothing."""
    revisions = [*refs, *(f"^{sha}" for sha in known_commits(git, they_have))]
    try:
        git("bundle", "create", path, *revisions, "--", timeout=TRANSFER_SECONDS)
    except OrcaError:
        # git refuses to write an empty bundle, with the exit code of any other failure.
        if git("rev-list", "--max-count=1", *revisions, "--"):
            raise
        return False
    return True


def frames(path: str, repository: Checkout | None = None) -> Iterator[Data]:
    """Yield a file's contents. Give the `repository` that it is from, if that may be a worker's."""
    with repository.open_file(path) if repository else open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield Data(chunk)


def unpack(git: Git, path: str) -> None:
    """Add a bundle's objects to the repository, and no refs."""
    git("bundle", "unbundle", path, timeout=TRANSFER_SECONDS)


def is_whole(git: Git, sha: str) -> bool:
    """Return whether the repository has this commit, with all its files and history."""
    # Without --missing, a partial clone would ask origin for the commit, and then for each file.
    # With it, newer gits pass over a missing starting point in silence, unless they must peel it.
    walk = ("--missing=allow-promisor", "--objects", "--quiet", f"{sha}^{{object}}")
    done = git.attempt("rev-list", *walk, "--not", "--all", "--", timeout=TRANSFER_SECONDS)
    return done.exit_code == 0
