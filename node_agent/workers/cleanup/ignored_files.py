"""The ignored files that a cleanup keeps, and discarding them when the user asks."""

import os
from contextlib import suppress

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.repos import TRANSFER_SECONDS
from node_agent.system.store.removing import OnSkip, remove_directory, remove_what_we_can
from node_agent.system.store.text import path_as_text
from node_agent.system.tools.submodules import stays_inside
from node_agent.workers.repos.worktrees import Worktree


def listed(worktree: Worktree) -> list[str]:
    """Return the paths that an ignore rule matches, or none if git cannot tell.

    A directory ends with a slash. A name that is not UTF-8 cannot be stored, so it is left out.
    """
    shown = ("--porcelain", "-z", "--no-renames", "--ignored=matching", "--untracked-files=all")
    try:
        status = worktree.git()("status", *shown, "--ignore-submodules", timeout=TRANSFER_SECONDS)
    except OrcaError:
        return []
    paths = (entry[3:] for entry in status.split("\0") if entry.startswith("!!"))
    return [path for path in paths if path == path_as_text(path) and stays_inside(path)]


def discard(root: str, ignored: list[str], on_skip: OnSkip) -> None:
    """Delete these paths under `root`, except any repository in them, which may hold commits."""
    for path in ignored:
        place = f"{root}/{path.rstrip('/')}"
        if os.path.realpath(parent := os.path.dirname(place)) != parent:
            continue  # A directory has become a link since git looked.
        _remove_except(place, _repositories_in(place), on_skip)
        with suppress(OSError):  # It stops at the first directory that is not empty.
            while parent.startswith(root):
                remove_directory(parent)
                parent = os.path.dirname(parent)


def _repositories_in(place: str) -> list[str]:
    found = []
    for directory, children, files in [] if os.path.islink(place) else os.walk(place):
        is_bare = "HEAD" in files and "objects" in children and "refs" in children
        if is_bare or ".git" in children or ".git" in files:
            found.append(directory)
            children.clear()
    return found


def _remove_except(place: str, kept: list[str], on_skip: OnSkip) -> None:
    if place in kept:
        return
    if any(path.startswith(f"{place}/") for path in kept):
        for name in os.listdir(place):
            _remove_except(f"{place}/{name}", kept, on_skip)
    else:
        remove_what_we_can(place, on_skip)
