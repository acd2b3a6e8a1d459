"""Sorting a worktree's files into those that git holds and those that must be kept.

Rather than ask git what is ignored, this keeps whatever git was not seen to capture.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from node_agent.system.store import durable
from node_agent.system.store.removing import OnSkip, remove_directory, remove_what_we_can
from node_agent.system.store.sandboxed_names import is_sandboxed
from node_agent.workers.repos.worktrees import CODEX_RULES, CONTEXT_DIR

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

    def remove_spare(self, on_skip: OnSkip) -> None:
        """Leave only what is kept, and what this user has no permission to delete."""
        if not self.kept:
            remove_what_we_can(self._root, on_skip)
            return
        if is_sandboxed(self._root):  # This way is slower, and safe from a link swapped in.
            for path in self.spare:
                remove_what_we_can(f"{self._root}/{path}", on_skip)
        else:
            self._remove_files(on_skip)
        for directory in sorted(self._directories, reverse=True):
            with suppress(OSError):
                remove_directory(f"{self._root}/{directory}")

    def _remove_files(self, on_skip: OnSkip) -> None:
        for directory in {os.path.dirname(f"{self._root}/{path}") for path in self.spare}:
            if not os.access(directory, os.W_OK):
                with suppress(OSError):  # This works only on a read-only directory of our own.
                    os.chmod(directory, stat.S_IRWXU)
        for path in self.spare:
            try:
                durable.remove_file(f"{self._root}/{path}")
            except OSError as error:
                on_skip(os.path.dirname(f"{self._root}/{path}"), error.strerror or str(error))

    def _visit(self, prefix: str) -> None:
        for name in sorted(os.listdir(f"{self._root}/{prefix}")):
            path = prefix + name
            found = os.lstat(f"{self._root}/{path}")
            if not stat.S_ISDIR(found.st_mode):
                is_spare = path in self._captured and found.st_ctime <= self._captured_at
                # git has only an older version of a tracked file that we cannot read.
                is_readable = stat.S_ISLNK(found.st_mode) or os.access(
                    f"{self._root}/{path}", os.R_OK
                )
                (self.spare if is_spare and is_readable else self.kept).append(path)
            elif path in self._directories and os.access(f"{self._root}/{path}", os.R_OK | os.X_OK):
                self._visit(f"{path}/")
            elif _is_empty(f"{self._root}/{path}"):
                self._directories.add(path)
            else:
                self.kept.append(f"{path}/")


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _is_empty(directory: str) -> bool:
    with suppress(PermissionError):
        return not os.listdir(directory)
    return False
