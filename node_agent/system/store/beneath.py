"""Reading and writing in a directory whose contents an untrusted process controls.

No symbolic link below the root is followed, even one that appears meanwhile, and only regular files
are opened. The root itself must be a path that the process cannot change.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from node_agent.system.store import disk, paths
from node_agent.system.store.regular import open_regular

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY
# A sparse file of any size costs its maker nothing, and would take a reader for ever.
_MAX_AGENT_FILE_BYTES = 2 << 30


def open_file(root: str, path: str) -> int:
    """Open for reading the regular file at `path`, which is absolute and under `root`."""
    with _parent(root, path) as (directory, name):
        return open_regular(name, follow_symlinks=False, dir_fd=directory)


def open_untrusted(path: str) -> int:
    """Open a regular file that an agent wrote. In a sandbox's directory, follow no link."""
    root = paths.sandboxes_dir()
    if not path.startswith(f"{root}/"):
        return open_regular(path)
    fd = open_file(root, path)
    if os.fstat(fd).st_size > _MAX_AGENT_FILE_BYTES:
        os.close(fd)
        raise OSError(errno.EFBIG, f"is larger than {_MAX_AGENT_FILE_BYTES >> 30} GiB", path)
    return fd


def read_untrusted(path: str, limit: int) -> bytes:
    """Return the first `limit` bytes of the file that `open_untrusted` opens."""
    with open(open_untrusted(path), "rb") as file:
        return file.read(limit)


def write_file(root: str, path: str, data: bytes, *, mode: int = 0o600, sync: bool = False) -> None:
    """Put `data` at `path` atomically, making the directories on the way."""
    with _parent(root, path, make=True) as (directory, name):
        temporary = f".orca-{os.urandom(6).hex()}.tmp"
        fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=directory)
        try:
            disk.write(fd, data)
            if sync:
                disk.sync(fd)
            os.replace(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary, dir_fd=directory)
            raise
        finally:
            os.close(fd)
        if sync:
            disk.sync(directory)


def remove_file(root: str, path: str) -> None:
    """Remove the file or link at `path`, if there is one."""
    with suppress(FileNotFoundError), _parent(root, path) as (directory, name):
        os.unlink(name, dir_fd=directory)


def make_directories(root: str, path: str) -> None:
    with _parent(root, f"{path}/any", make=True):
        pass


def make_link(root: str, path: str, target: str) -> None:
    """Make `path` a symbolic link to `target`, unless something is there already."""
    with suppress(FileExistsError), _parent(root, path, make=True) as (directory, name):
        os.symlink(target, name, dir_fd=directory)


@contextmanager
def _parent(root: str, path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
    """Yield a descriptor of the directory that holds `path`, and its last name."""
    *steps, name = names = path.removeprefix(f"{root}/").split("/")
    if not path.startswith(f"{root}/") or not {"", ".", ".."}.isdisjoint(names):
        raise OSError(errno.EINVAL, f"is not a plain path under {root}", path)
    directory = os.open(root, _DIRECTORY)
    try:
        for step in steps:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(step, 0o700, dir_fd=directory)
            above = directory
            directory = os.open(step, _DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
            os.close(above)
        yield directory, name
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(directory)
