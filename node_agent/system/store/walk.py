"""A walk of a tree, in an order that lets a later call go on where this one stopped."""

import os
from collections.abc import Callable, Iterator


def walk(
    root: str,
    keep: Callable[[str, os.DirEntry[str]], bool],
    on_error: Callable[[str, OSError], object],
    *,
    start: str = "",
    max_depth: int = 4096,
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each relative path from `start` on, sorted by name, a directory before its content.

    What `keep` rejects is not entered, and neither is a symbolic link.
    """
    first = start.split("/")
    stack = _children(root, "")
    while stack:
        path, entry = stack.pop()
        parts = path.split("/")
        if parts < first[: len(parts)] or not keep(path, entry):
            continue
        if parts >= first:
            yield path, entry
        try:
            if len(parts) < max_depth and entry.is_dir(follow_symlinks=False):
                stack += _children(entry.path, f"{path}/")
        except OSError as error:
            on_error(path, error)


def _children(directory: str, prefix: str) -> list[tuple[str, os.DirEntry[str]]]:
    with os.scandir(directory) as entries:
        return sorted(((prefix + entry.name, entry) for entry in entries), reverse=True)
