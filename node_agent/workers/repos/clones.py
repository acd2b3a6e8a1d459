"""The node's clone of one of the PM's repositories: is it there, and is it the right one?"""

import os
from contextlib import AbstractContextManager

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.repos import (
    ROOT_MISSING,
    ROOT_NOT_GIT,
    WRONG_REPOSITORY,
    Repo,
    origin_key,
)
from node_agent.system.context import Context
from node_agent.system.store import durable, locks
from node_agent.system.tools.git import Checkout, find_checkout

_LOCK_SECONDS = 120


class _Serves(durable.Record):
    """The repositories that `provision` set this clone up for, whatever its origin is called."""

    keys: list[str] = []


def open_clone(repo: Repo, context: Context) -> Checkout:
    """Find the clone and check that it is the right repository. Change nothing.

    Raises ROOT_MISSING, ROOT_NOT_GIT, WRONG_REPOSITORY or GIT_UNAVAILABLE.
    """
    clone = checkout_at(context.path(repo.root), context.settings.name)
    if not serves(clone, repo.key):
        raise wrong_repository(clone, repo.key, context.settings.name)
    return clone


def checkout_at(root: str, node: str) -> Checkout:
    if is_vacant(root):
        raise ROOT_MISSING(
            f"{node} has no clone at {root}",
            f"Run `orca-ctl provision -n {node}` in the repository, or add --provision to spawn.",
        )
    elsewhere = f"Move it away, or choose another: orca-ctl provision -n {node} --remote-root DIR"
    try:
        clone = find_checkout(root)
    except OrcaError as error:
        if TOOL_FAILED.matches(error):
            raise ROOT_NOT_GIT(error.message, elsewhere) from error
        raise
    if not os.path.samefile(clone.root, root):
        raise ROOT_NOT_GIT(f"{root} is only a directory inside {clone.root}", elsewhere)
    return clone


def is_vacant(root: str) -> bool:
    return not os.path.lexists(root) or (os.path.isdir(root) and not os.listdir(root))


def serves(clone: Checkout, key: str) -> bool:
    if key in (keys := served(clone)):
        return True
    # Once it is known whose it is, the same owner and name on another host is another repository.
    return origin_key(clone.git.origin_url() or "") == key if keys else resembles(clone, key)


def resembles(clone: Checkout, key: str) -> bool:
    """Compare only owner and name, since machines often reach one origin by different hosts."""
    return _owner_and_name(origin_key(clone.git.origin_url() or "")) == _owner_and_name(key)


def dedicate(clone: Checkout, key: str) -> None:
    with locked(clone):
        if key not in (keys := served(clone)):
            durable.write_json(_serves_path(clone), _Serves(keys=[*keys, key]))


def wrong_repository(clone: Checkout, key: str, node: str) -> OrcaError:
    actual = ", ".join(served(clone)) or clone.git.origin_url() or "a repository with no origin"
    return WRONG_REPOSITORY(
        f"{clone.root} on {node} is a clone of {actual}, not of {key}",
        f"Give this one its own clone: orca-ctl provision -n {node} [--remote-root DIR]",
    )


def locked(clone: Checkout) -> AbstractContextManager[None]:
    """Lock the clone for adding or removing a branch or worktree, which git does not serialise."""
    return locks.locked(f"{clone.orchestration_dir}/repository.lock", _LOCK_SECONDS)


def _owner_and_name(key: str) -> list[str]:
    return key.lower().split("/")[-2:]


def _serves_path(clone: Checkout) -> str:
    return f"{clone.orchestration_dir}/serves.json"


def served(clone: Checkout) -> list[str]:
    return (durable.read_record(_serves_path(clone), _Serves) or _Serves()).keys
