"""Removing a tree in which other programs have left things that this user cannot delete."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from node_agent.protocol.errors import OrcaError
from node_agent.system.store import disk, durable

# Called with a path that was left in place, and the reason.
OnSkip = Callable[[str, str], None]


def remove_what_we_can(path: str, on_skip: OnSkip) -> bool:
    """Remove a file or tree, going on past what cannot be removed. Return whether all is gone.

    `on_skip` is told once of each directory that blocks the removal, not of every file in it.
    """
    try:
        return _remove(path, on_skip)
    except OSError as error:
        on_skip(path, error.strerror or str(error))
        return False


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
    removed = [remove_what_we_can(f"{path}/{name}", on_skip) for name in names]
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
