"""Looking at the tree that a patch may change. Nothing here writes."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import Thread

from node_agent.patch.attributes import Attributes, can_be_replaced, read_attributes
from node_agent.patch.conflicts import ConflictError
from node_agent.protocol.digests import new_sha256, sha256
from node_agent.protocol.errors import TOO_LARGE
from node_agent.protocol.patch import BAD_TARGET, MAX_FILE_BYTES, UNSAFE_PATH, WHITESPACE
from node_agent.system.store import locks, paths
from node_agent.system.store.regular import open_regular

_LOCK_SECONDS = 10
_WORTH_A_THREAD_BYTES = 1 << 20
_MAX_PATH_BYTES = 4096
_MAX_NAME_BYTES = 255
_SEPARATORS = frozenset("\0\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")


class FileSnapshot:
    """A regular file as it was when read."""

    def __init__(self, data: bytes, status: os.stat_result, attributes: Attributes) -> None:
        self.data = data
        self.attributes = attributes
        self.inode = (status.st_dev, status.st_ino)
        self.links = status.st_nlink
        self._digest = new_sha256(len(data))
        self._hashing: Thread | None = None
        if len(data) < _WORTH_A_THREAD_BYTES:
            self._digest.update(data)
        else:
            # hashlib releases the GIL, so the search for hunks runs meanwhile.
            self._hashing = Thread(target=self._digest.update, args=(data,))
            self._hashing.start()

    @property
    def sha256(self) -> str:
        if self._hashing:
            self._hashing.join()
        return self._digest.hexdigest()


def locked(workdir: str) -> AbstractContextManager[None]:
    """Take the workdir's lock, which remote-fleet also takes. `workdir` is always a real path."""
    name = sha256(os.fsencode(workdir))
    return locks.locked(f"{paths.remote_fleet_dir()}/locks/{name}.lock", _LOCK_SECONDS)


def confine(workdir: str, typed: str) -> str:
    """Resolve a header's path, relative to the workdir. Refuse one that leads outside it.

    Links are resolved in the path's directories, but not in its last part.
    """
    _check_spelling(typed)
    directory, name = os.path.split(typed)
    inside = os.path.join(workdir, "")
    path = os.path.join(os.path.realpath(inside + directory), name)
    if not path.startswith(inside):
        raise ConflictError(UNSAFE_PATH, typed, "a symbolic link leads outside the workdir")
    if any("\ud800" <= character <= "\udfff" for character in path):
        raise ConflictError(UNSAFE_PATH, typed, "it leads through a name that is not UTF-8")
    return path[len(inside) :]


def _check_spelling(typed: str) -> None:
    bare = typed.lstrip(WHITESPACE)
    names = typed.encode().split(b"/")
    if not _SEPARATORS.isdisjoint(typed):
        reason = "the path holds a NUL or a line separator"
    elif bare.startswith(("/", "~")):
        reason = "the path is not relative to the workdir"
    elif os.path.normpath(bare).split("/")[0] == "..":
        reason = "the path leads outside the workdir"
    elif names[-1] in (b"", b".", b".."):
        reason = "the path names a directory"
    elif len(typed.encode()) > _MAX_PATH_BYTES or max(map(len, names)) > _MAX_NAME_BYTES:
        reason = "the path is too long"
    else:
        return
    raise ConflictError(UNSAFE_PATH, typed, reason)


def require_real_parent(path: str) -> None:
    """Raise if one of the path's directories has become a link since `confine` checked it."""
    parent = os.path.dirname(path)
    if os.path.realpath(parent) != parent:
        raise OSError(errno.ELOOP, "one of its directories has become a symbolic link", path)


@contextmanager
def as_conflict(name: str) -> Iterator[None]:
    """Turn an OSError in the block into a conflict over the file `name`."""
    try:
        yield
    except OSError as error:
        raise ConflictError(BAD_TARGET, name, error.strerror or str(error)) from error


def read_snapshot(path: str) -> FileSnapshot | None:
    """Read a regular file. Return None if nothing is there, and raise OSError for anything else."""
    require_real_parent(path)
    try:
        fd = open_regular(path, follow_symlinks=False)
    except FileNotFoundError:
        return None
    with open(fd, "rb", buffering=0) as file:
        status = os.fstat(fd)
        if status.st_size > MAX_FILE_BYTES:
            raise TOO_LARGE(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
        return FileSnapshot(file.read(), status, read_attributes(fd))


def missing_directories(path: str) -> list[str]:
    """List the directories above `path` that do not exist, outermost first."""
    missing: list[str] = []
    while not os.path.lexists(path := os.path.dirname(path)):
        missing.insert(0, path)
    return missing


def existing_directory(path: str) -> str:
    """Return the nearest directory above `path` that exists."""
    return os.path.dirname([*missing_directories(path), path][0])


def must_write_in_place(path: str, current: FileSnapshot) -> bool:
    return (
        current.links > 1
        or not _is_writable(os.path.dirname(path))
        or not can_be_replaced(path, current.attributes)
    )


def require_writable(path: str, current: FileSnapshot | None, *, removing: bool) -> None:
    if current and not removing:
        if not _is_writable(path):
            raise OSError(errno.EACCES, "the file is read-only", path)
        return
    directory = existing_directory(path)
    if not _is_writable(directory):
        raise OSError(errno.EACCES, f"the directory {directory} is not writable", path)
    status = os.stat(directory)
    owners = (0, status.st_uid, current.attributes.uid) if current else None
    if owners and status.st_mode & stat.S_ISVTX and os.geteuid() not in owners:
        raise OSError(errno.EPERM, "it is another user's, in a sticky directory", path)


def _is_writable(path: str) -> bool:
    return os.access(path, os.W_OK)
