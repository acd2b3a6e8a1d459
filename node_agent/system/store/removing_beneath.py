"""Removing what a sandboxed worker has written, while a process of its own may still be running.

Such a process could swap a directory for a link between our look at it and our deleting what is in
it. So each directory is opened once, following no link, and is then known only by its descriptor.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


def remove(root: str, path: str, on_skip: Callable[[str, str], None]) -> bool:
    """Remove the file or tree at `path`, under `root`. Return whether all of it is gone."""
    try:
        with _parent(root, path) as directory:
            return _remove(directory, path, on_skip)
    except FileNotFoundError:
        return True


def remove_directory(root: str, path: str) -> None:
    """Remove an empty directory under `root`."""
    with _parent(root, path) as directory:
        os.rmdir(os.path.basename(path), dir_fd=directory)


def _remove(parent: int, path: str, on_skip: Callable[[str, str], None]) -> bool:
    name = os.path.basename(path)
    try:
        if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            os.unlink(name, dir_fd=parent)
            return True
        with _opened(parent, name) as directory:
            removed = [_remove(directory, f"{path}/{n}", on_skip) for n in os.listdir(directory)]
        if all(removed):
            os.rmdir(name, dir_fd=parent)
        return all(removed)
    except FileNotFoundError:
        return True
    except (OSError, RecursionError) as error:
        on_skip(path, getattr(error, "strerror", None) or "it is nested too deeply")
        return False


@contextmanager
def _parent(root: str, path: str) -> Iterator[int]:
    with ExitStack() as stack:
        directory = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, directory)
        for name in path.removeprefix(f"{root}/").split("/")[:-1]:
            directory = stack.enter_context(_opened(directory, name))
        yield directory


@contextmanager
def _opened(parent: int, name: str) -> Iterator[int]:
    """Open a directory, and make it writable: Go and Bazel leave read-only ones."""
    # Unlike a plain open, O_PATH needs no permission on the directory itself.
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    with ExitStack() as stack:
        stack.callback(os.close, handle := os.open(name, flags, dir_fd=parent))
        if os.fstat(handle).st_mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(f"/proc/self/fd/{handle}", stat.S_IRWXU)
        stack.callback(os.close, directory := os.open(".", os.O_RDONLY, dir_fd=handle))
        yield directory
