"""Removing a tree in which other programs have left things that this user cannot delete."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from node_agent.protocol.errors import OrcaError
from node_agent.system.store import disk, durable, paths, removing_beneath, sandboxed_names

# Called with a path that was left in place, and the reason.
OnSkip = Callable[[str, str], None]


def remove_what_we_can(path: str, on_skip: OnSkip) -> bool:
    """Remove a file or tree, going on past what cannot be removed. Return whether all is gone.

    `on_skip` is told once of each directory that blocks the removal, not of every file in it.
    """
    try:
        if root := _above_the_untrusted(path):
            return removing_beneath.remove(root, path, on_skip)
    except OSError as error:
        on_skip(path, error.strerror or str(error))
        return False
    return _remove_trusted(path, on_skip)


def _remove_trusted(path: str, on_skip: OnSkip) -> bool:
    try:
        return _remove(path, on_skip)
    except OSError as error:
        on_skip(path, error.strerror or str(error))
        return False


def remove_directory(path: str) -> None:
    """Remove an empty directory, which may be a sandboxed worker's."""
    if root := _above_the_untrusted(path):
        removing_beneath.remove_directory(root, path)
    else:
        disk.remove_directory(path)


def _above_the_untrusted(path: str) -> str | None:
    """If a sandboxed worker can change what `path` leads to, return a parent that it cannot."""
    own = paths.sandboxes_dir()
    return own if path.startswith(f"{own}/") else sandboxed_names.trusted_parent(path)


@contextmanager
def skipping_failure(path: str, on_skip: OnSkip) -> Iterator[None]:
    """Report a failure inside the block as a skip of `path`, and carry on after the block."""
    try:
        yield
    except OSError as error:
        on_skip(os.fsdecode(error.filename or path), error.strerror or str(error))
    except OrcaError as error:
        on_skip(path, error.message)


def _remove(path: str, on_skip: OnSkip) -> bool:
    if os.path.islink(path) or not os.path.isdir(path):
        durable.remove_file(path)
        return True
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        # Go and Bazel leave read-only directories of our own. Docker leaves root's.
        with suppress(PermissionError):
            os.chmod(path, stat.S_IRWXU)
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            return _remove_if_empty(path, on_skip)
    names = durable.list_directory(path)
    removed = [_remove_trusted(f"{path}/{name}", on_skip) for name in names]
    if all(removed):
        with suppress(FileNotFoundError):
            disk.remove_directory(path)
    return all(removed)


def _remove_if_empty(path: str, on_skip: OnSkip) -> bool:
    try:
        disk.remove_directory(path)
    except OSError:
        on_skip(path, "no permission to delete what is in it")
        return False
    return True
