"""One page of a directory's entries."""

import os
import stat
import time
from collections.abc import Iterator
from typing import Literal

from node_agent.files import selection
from node_agent.protocol.files import ListEntry, Listing, Ls
from node_agent.system.store.text import path_as_text
from node_agent.system.store.walk import walk

LISTING_SECONDS = 30

_TYPES: dict[int, Literal["file", "directory", "symlink"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symlink",
}


def list_tree(root: str, request: Ls) -> Listing:
    root = os.path.realpath(root)
    if not os.path.isdir(root):
        directory, name = os.path.split(root)
        return Listing(path_as_text(directory), [_describe(directory, name)], False, None, [], 0)
    skips = selection.Skips()
    matches = selection.glob_matcher(request.glob)
    deadline = time.monotonic() + LISTING_SECONDS
    entries: list[ListEntry] = []
    room = selection.MAX_REPLY_CHARACTERS
    cursor = None
    for count, path in enumerate(_paths(root, request, skips)):
        full = len(entries) == request.max_entries or room < 0
        if (full and matches(path)) or (count and time.monotonic() > deadline):
            cursor = selection.make_cursor(path)
            break
        if matches(path):
            try:
                entries.append(_describe(root, path))
                room -= len(path) + len(entries[-1].target or "")
            except OSError as error:
                skips.add(path, str(error.strerror))
    return Listing(path_as_text(root), entries, bool(cursor), cursor, skips.named, skips.count)


def _paths(root: str, request: Ls, skips: selection.Skips) -> Iterator[str]:
    found = walk(
        root,
        keep=lambda _, entry: request.include_hidden or not entry.name.startswith("."),
        on_error=lambda path, error: skips.add(path, str(error.strerror)),
        start=selection.parse_cursor(request.cursor)[0],
        max_depth=request.depth,
    )
    return (path for path, _ in found)


def _describe(root: str, path: str) -> ListEntry:
    absolute = os.path.join(root, path)
    status = os.lstat(absolute)
    return ListEntry(
        path=path_as_text(path),
        type=_TYPES.get(stat.S_IFMT(status.st_mode), "other"),
        size_bytes=status.st_size,
        mode=stat.filemode(status.st_mode),
        modified_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(status.st_mtime)),
        target=path_as_text(os.readlink(absolute)) if stat.S_ISLNK(status.st_mode) else None,
    )
