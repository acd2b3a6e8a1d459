"""Opening a user's file, which may turn out to be something that would hang a reader."""

import errno
import os
import stat

_KINDS = {
    stat.S_IFDIR: "a directory",
    stat.S_IFLNK: "a symbolic link",
    stat.S_IFIFO: "a FIFO",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}


def open_regular(path: str, *, follow_symlinks: bool = True, dir_fd: int | None = None) -> int:
    """Open a regular file for reading. Anything else raises an OSError that says what it is."""
    # Look first, since merely opening a device can act on it; and again, since it may be swapped.
    _require_regular(path, os.stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks))
    following = 0 if follow_symlinks else os.O_NOFOLLOW
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | following, dir_fd=dir_fd)
    try:
        _require_regular(path, os.fstat(fd))
    except OSError:
        os.close(fd)
        raise
    return fd


def _require_regular(path: str, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = _KINDS.get(stat.S_IFMT(status.st_mode), "something else")
        raise OSError(errno.EINVAL, f"is {kind}, not a regular file", path)
