"""Telling a snapshot of the user's uncommitted files from an ordinary commit.

A worker may start from such a snapshot, which must never land. Its mark is a line of the commit's
own message, so every machine can read it, and a copy made by a rebase still has it.
"""

from node_agent.system.tools.git import Git

SNAPSHOT_TRAILER = "Orca-Snapshot: uncommitted files"


def snapshots_in(git: Git, *revisions: str) -> list[str]:
    """Return the snapshots among the commits that `git rev-list` selects with `revisions`."""
    return git(
        "rev-list", "--basic-regexp", f"--grep=^{SNAPSHOT_TRAILER}$", *revisions, "--"
    ).split()


def snapshot_parent(git: Git, commit: str) -> str | None:
    """Return the commit on top of which `commit` is a snapshot, or None if it is not one."""
    return git.commit(f"{commit}^") if snapshots_in(git, "--no-walk", commit) else None
