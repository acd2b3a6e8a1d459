"""Sorting a worktree's files into those that git holds and those that must be kept.

Rather than ask git what is ignored, this keeps whatever git was not seen to capture.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from node_agent.system import disk
from node_agent.workers.repos.worktrees import CODEX_RULES, CONTEXT_DIR, remove_directory

_CONTEXT_FILES = ("INSTRUCTIONS.md", "METADATA.json", "STATUS.json", "TASK.md")
_OURS = (".git", CODEX_RULES, *(f"{CONTEXT_DIR}/{name}" for name in _CONTEXT_FILES))


class Sorting:
    """`kept` and `spare` are paths under `root`; a directory among `kept` ends with a slash."""

    def __init__(self, root: str, captured: Iterable[str], captured_at: float) -> None:
        self._root = root
        self._captured = {*captured, *_OURS}
        self._captured_at = captured_at
        self._directories = {above for path in self._captured for above in _parents(path)}
        self.kept: list[str] = []
        self.spare: list[str] = []
        if os.path.isdir(root):
            self._visit("")

    def remove_spare(self) -> None:
        """Leave only what is kept, or nothing at all."""
        if not self.kept:
            remove_directory(self._root)
            return
        # Keeping a file too many, in a read-only directory, does no harm.
        for path in self.spare:
            with suppress(FileNotFoundError, PermissionError):
                disk.unlink(f"{self._root}/{path}")
        for directory in sorted(self._directories, reverse=True):
            with suppress(OSError):
                disk.remove_directory(f"{self._root}/{directory}")

    def _visit(self, prefix: str) -> None:
        for name in sorted(os.listdir(f"{self._root}/{prefix}")):
            path = prefix + name
            found = os.lstat(f"{self._root}/{path}")
            if not stat.S_ISDIR(found.st_mode):
                is_spare = path in self._captured and found.st_ctime <= self._captured_at
                (self.spare if is_spare else self.kept).append(path)
            elif path in self._directories and os.access(f"{self._root}/{path}", os.R_OK | os.X_OK):
                self._visit(f"{path}/")
            elif not _is_empty(f"{self._root}/{path}"):
                self.kept.append(f"{path}/")


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _is_empty(directory: str) -> bool:
    with suppress(PermissionError):
        return not os.listdir(directory)
    return False
