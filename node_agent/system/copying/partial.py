"""A file on its way in. It lies beside its destination, and outlives a dropped link."""

import errno
import fcntl
import hashlib
import os
import stat
import time
from contextlib import suppress

from node_agent.system.copying.hashing import Checksum
from node_agent.system.store import disk, locks
from node_agent.system.store.text import path_as_text

# Longer than the server of a dead link takes to notice, and let go.
LOCK_SECONDS = 60

_PREFIX = ".orca-partial-"
_WRITEBACK_BYTES = 16 << 20
# Linux caches a larger write in larger pages, which a virtual machine is slow to get from its host.
_WRITE_BYTES = 64 << 10


def is_partial(name: str) -> bool:
    return name.startswith(_PREFIX)


def partial_path(destination: str) -> str:
    directory, name = os.path.split(destination)
    return f"{directory}/{_PREFIX}{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}"


def await_other_copy(destination: str) -> None:
    """Wait while another copy is writing this file, for as long as it makes progress."""
    path = partial_path(destination)
    wait = locks.Wait(f"another copy to finish writing {path_as_text(destination)}")
    size, grew_at = 0, time.monotonic()
    with suppress(OSError):  # It has been renamed into place, or is none of ours.
        while stat.S_ISREG((status := os.lstat(path)).st_mode) and locks.is_locked(path):
            if status.st_size != size:
                size, grew_at = status.st_size, time.monotonic()
            elif time.monotonic() - grew_at >= LOCK_SECONDS:
                return
            wait.pause()


class OvertakenError(OSError):
    """The start of the file, which this copy meant to go on from, is no longer there."""


class Partial:
    """An open partial file, locked against other copies, that holds the first `size` bytes."""

    def __init__(self, destination: str, size: int) -> None:
        self.path = partial_path(destination)
        self.fd = _open_locked(self.path)
        self.size = self._flushed = size
        try:
            if os.fstat(self.fd).st_size < size:
                disk.unlink(self.path)
                raise OvertakenError(errno.EBUSY, "another copy changed it meanwhile")
            if os.fstat(self.fd).st_size != size:
                disk.truncate(self.fd, size)
            self.checksum = Checksum(self.fd, size)
            os.lseek(self.fd, size, os.SEEK_SET)
        except BaseException:
            os.close(self.fd)
            raise

    def append(self, data: bytes) -> None:
        for start in range(0, len(data), _WRITE_BYTES):
            disk.write(self.fd, memoryview(data)[start : start + _WRITE_BYTES])
        self.checksum.update(data)
        self.size += len(data)
        if self.size - self._flushed >= _WRITEBACK_BYTES and hasattr(os, "posix_fadvise"):
            # This starts writing to disk without waiting, so the final fsync has little to do.
            length = self.size - self._flushed
            os.posix_fadvise(self.fd, self._flushed, length, os.POSIX_FADV_DONTNEED)
            self._flushed = self.size


def _open_locked(path: str) -> int:
    wait = locks.Wait(f"another copy to finish writing {path_as_text(path)}")
    while wait.seconds < LOCK_SECONDS:
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            status = os.fstat(fd)
            # Writing to a hard link would change a file that may be anywhere.
            if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                raise OSError(errno.EEXIST, f"{os.path.basename(path)} is in the way")
            # The copy that held the lock may have renamed this file into place.
            if os.path.samestat(status, os.lstat(path)):
                return fd
        except (BlockingIOError, FileNotFoundError):
            wait.pause()
        except BaseException:
            os.close(fd)
            raise
        os.close(fd)
    raise OSError(errno.EBUSY, "another copy is writing it")
