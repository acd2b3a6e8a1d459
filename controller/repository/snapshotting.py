"""Making a commit of the user's uncommitted files, without touching their files, index or HEAD."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress

from controller.repository.snapshot_base import SNAPSHOT_TRAILER
from node_agent.protocol.errors import USAGE
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store.text import some_of
from node_agent.system.tools import git_bundle
from node_agent.system.tools.git import NO_HOOKS, Checkout, Git

_MESSAGE = f"Uncommitted files that a worker started from\n\n{SNAPSHOT_TRAILER}"
# A split index would write its shared part into the user's git directory.
_SETTINGS = (*NO_HOOKS, "-c", "core.safecrlf=false", "-c", "core.splitIndex=false")


def snapshot(here: Checkout, head: str, without: Collection[str]) -> tuple[str, list[str]]:
    """Return a commit on top of `head` with every file that is not ignored, and any warnings.

    It is `head` itself if nothing is uncommitted. Untracked paths in `without` are left out.
    """
    import shutil  # It is slow to load, and only --dirty needs it.

    if conflicts := here.git("diff", "--name-only", "-z", "--diff-filter=U").split("\0")[:-1]:
        raise USAGE(
            f"--dirty would hand over unresolved conflicts ({some_of(conflicts)})",
            "Resolve them and `git add` them, or spawn with --from HEAD.",
        )
    with git_bundle.scratch_path(here) as index:
        with suppress(FileNotFoundError):
            # With its time, by which git knows which entries it cannot trust.
            shutil.copy2(
                os.path.join(here.root, here.git("rev-parse", "--git-path", "index")), index
            )
        git = Git(here.root, env={"GIT_INDEX_FILE": index, **_authorship(here.git, head)})
        listed = git("ls-files", "-z", "--others", "--exclude-standard", timeout=TRANSFER_SECONDS)
        untracked = [path for path in listed.split("\0") if path and path not in without]
        # git lists a nested repository as `name/`, and would add only the SHA of its HEAD.
        nested = [path for path in untracked if path.endswith("/")]
        files = _as_input(path for path in untracked if not path.endswith("/"))
        git(*_SETTINGS, "add", "--update", timeout=TRANSFER_SECONDS)
        adding = ("update-index", "--add", "--replace", "-z", "--stdin")
        git(*_SETTINGS, *adding, stdin=files, timeout=TRANSFER_SECONDS)
        tree = git(*_SETTINGS, "write-tree")
        nested += _submodules_with_edits(git)
    lacking = f"the worker does not get the uncommitted files in {some_of(nested)}"
    warnings = [f"{lacking}: --dirty leaves out other repositories"] if nested else []
    if tree == git("rev-parse", f"{head}^{{tree}}"):
        return head, warnings
    return git("commit-tree", "--no-gpg-sign", "-p", head, "-m", _MESSAGE, tree), warnings


def _submodules_with_edits(git: Git) -> list[str]:
    """Return the paths that still differ once all has been added. Only a submodule can."""
    differing = git(*_SETTINGS, "diff", "--name-only", "-z", "--ignore-submodules=none")
    return differing.split("\0")[:-1]


def _authorship(git: Git, head: str) -> dict[str, str]:
    """Date the snapshot like `head`, so that workers from the same files share one commit."""
    seconds = git("log", "-1", "--no-show-signature", "--format=%ct", head, "--")
    fields = {
        "NAME": "orca-fleet",
        "EMAIL": "snapshot@orca-fleet.invalid",
        "DATE": f"@{seconds} +0000",
    }
    return {f"GIT_{who}_{key}": fields[key] for who in ("AUTHOR", "COMMITTER") for key in fields}


def _as_input(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
