"""Changing one file of the tree, in two steps, so that most failures come before any change."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from node_agent.patch import workdir
from node_agent.patch.attributes import Attributes, give_attributes
from node_agent.patch.content import Content
from node_agent.patch.workdir import FileSnapshot
from node_agent.system.store import disk
from node_agent.system.store.regular import open_regular

_COMPARE_BYTES = 256 << 10
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)


class FileChangedError(OSError):
    def __init__(self, path: str) -> None:
        super().__init__(errno.ESTALE, "someone else changed it meanwhile", path)


class Write:
    """Changes the file at `path` from `current` to `data`. None stands for no file.

    Its directory is left for the caller to sync, once for all the files in it.
    """

    def __init__(
        self,
        path: str,
        current: FileSnapshot | None,
        data: Content | None,
        attributes: Attributes | None,
    ) -> None:
        self.path = path
        self.current = current
        self.data = data
        self.attributes = attributes
        # Whether we may have changed the file, and whether it may be half written.
        self.touched = False
        self.torn = False
        self._staged: str | None = None

    def stage(self, temporary: str) -> None:
        """Put the new bytes in `temporary`, beside the file, unless they are to go in place."""
        if self.data is None:
            return
        workdir.require_real_parent(self.path)
        if self.current and workdir.must_write_in_place(self.path, self.current):
            return
        with _closing(disk.create(temporary, 0o600 if self.attributes else 0o666)) as fd:
            _write(fd, self.data)
            if self.attributes:
                give_attributes(fd, self.attributes)
            disk.sync(fd)
        self._staged = temporary

    def perform(self) -> None:
        """Make the change.

        If the file is no longer `current`, do nothing but raise FileChangedError.
        """
        workdir.require_real_parent(self.path)
        if self.current is None:
            if self._staged:
                self._create(self._staged)
            return
        try:
            fd = open_regular(self.path, follow_symlinks=False)
        except FileNotFoundError as error:
            raise FileChangedError(self.path) from error
        with _closing(fd):
            if not _holds(fd, self.current.data) or not self._is_at_path(fd):
                raise FileChangedError(self.path)
            self.touched = True
            if self.data is None:
                disk.unlink(self.path)
            elif self._staged:
                disk.rename(self._staged, self.path)
            else:
                self._overwrite(self.data)

    def _is_at_path(self, fd: int) -> bool:
        """Return whether `fd` is still the file at the path.

        An editor may just have replaced it.
        """
        return os.path.samestat(os.fstat(fd), os.lstat(self.path))

    def _create(self, staged: str) -> None:
        self.touched = True
        try:
            _move_exclusively(staged, self.path)
        except FileExistsError as error:
            self.touched = False
            raise FileChangedError(self.path) from error

    def _overwrite(self, data: Content) -> None:
        with _closing(disk.open_in_place(self.path)) as fd:
            self.torn = True
            _write(fd, data)
            disk.truncate(fd, data.size)
            self.torn = False
            disk.sync(fd)


def sync_file(path: str) -> None:
    with _closing(open_regular(path, follow_symlinks=False)) as fd:
        disk.sync(fd)


def sync_parents(paths: list[str]) -> None:
    for directory in sorted({os.path.dirname(path) for path in paths}):
        if os.path.isdir(directory):
            disk.sync_directory(directory)


def _write(fd: int, data: Content) -> None:
    for piece in data.pieces:
        disk.write(fd, piece)


def _move_exclusively(source: str, destination: str) -> None:
    try:
        disk.link(source, destination)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        os.close(disk.create(destination))
        disk.rename(source, destination)
    else:
        disk.unlink(source)


def _holds(fd: int, data: bytes) -> bool:
    offset = 0
    while chunk := os.read(fd, _COMPARE_BYTES):
        if not data.startswith(chunk, offset):
            return False
        offset += len(chunk)
    return offset == len(data)


@contextmanager
def _closing(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)
