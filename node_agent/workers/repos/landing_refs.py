"""The refs that keep, until a worker is cleaned up, the commits that `land` sent to its node."""

from node_agent.system.tools.git import NO_HOOKS
from node_agent.workers.repos.worktrees import Worktree


def target_ref(worktree: Worktree) -> str:
    """Return the ref to the target's tip, onto which the worker may be asked to rebase."""
    return worktree.pin("target")


def keep(worktree: Worktree, target: str, merge: str) -> None:
    updates = f"update {target_ref(worktree)} {target}\nupdate {worktree.pin('merge')} {merge}\n"
    worktree.clone.git(*NO_HOOKS, "update-ref", "--stdin", stdin=updates.encode())


def remove(worktree: Worktree) -> None:
    deletions = "".join(f"delete {worktree.pin(name)}\n" for name in ("target", "merge"))
    worktree.clone.git(*NO_HOOKS, "update-ref", "--stdin", stdin=deletions.encode())
