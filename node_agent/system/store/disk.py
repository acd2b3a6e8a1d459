"""The write layer: every change to stored state or to a user's file is one of these calls.

Tests replace them to fail, kill or forget the Nth call, so call them as `disk.write(...)` and
never import them by name.
"""

import errno
import os
import sys


def create(path: str, mode: int = 0o600) -> int:
    """Make a new file, and return a descriptor for writing. It must not exist."""
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)


def open_in_place(path: str) -> int:
    """Open a file for reading and overwriting, never through a symbolic link."""
    return os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)


def write(fd: int, data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def truncate(fd: int, size: int) -> None:
    os.ftruncate(fd, size)


def chmod(fd: int, mode: int) -> None:
    os.fchmod(fd, mode)


def chown(fd: int, uid: int, gid: int) -> None:
    os.fchown(fd, uid, gid)


def set_xattr(fd: int, name: str, value: bytes) -> None:
    if sys.platform == "linux":
        os.setxattr(fd, name, value)


def sync(fd: int) -> None:
    _flush_to_drive(fd)


def sync_directory(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        _flush_to_drive(fd)
    finally:
        os.close(fd)


def _flush_to_drive(fd: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # There fsync leaves the data in the drive's cache, where a power cut loses it.
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # SMB, FUSE.
                raise
    os.fsync(fd)


def rename(source: str, destination: str) -> None:
    os.replace(source, destination)


def link(source: str, destination: str) -> None:
    os.link(source, destination)


def symlink(target: str, path: str) -> None:
    os.symlink(target, path)


def set_modified(path: str, mtime_ns: int) -> None:
    os.utime(path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)


def unlink(path: str) -> None:
    os.unlink(path)


def make_directory(path: str, mode: int = 0o700) -> None:
    os.mkdir(path, mode)


def remove_directory(path: str) -> None:
    os.rmdir(path)
