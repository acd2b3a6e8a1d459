"""The Slurm cluster that this host belongs to, whose state all its hosts share.

That state is in `clusters/<name>/`, laid out like a host's. Release 0.1 never looks there.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from node_agent.protocol.errors import LOCK_BUSY
from node_agent.system.store import durable, host, locks, paths

# Names the cluster inside a Slurm job, since a compute node has no record of its own.
VARIABLE = "ORCA_CLUSTER"

# By the path of their record. One that was found is kept, so a process never changes cluster.
_names: dict[str, str] = {}


class _Membership(durable.Record):
    """The cluster of a login node."""

    is_cache = True

    name: str


def name() -> str | None:
    """Return the name of this host's cluster, or None if it is not known to have one."""
    path = _membership_path()
    # Most hosts have none, and every request asks several times.
    may_have_joined = path not in _names and os.access(path, os.F_OK)
    if may_have_joined and (found := durable.read_if_intact(path, _Membership)):
        _names[path] = found.name
    return os.environ.get(VARIABLE) or _names.get(path)


def is_in_job() -> bool:
    """Return whether this process runs on a compute node, in a Slurm job of ours."""
    return bool(os.environ.get(VARIABLE))


def join(cluster_name: str) -> None:
    """Record that this host is a login node of that cluster."""
    if cluster_name != name():
        durable.write_json(_membership_path(), _Membership(cluster_name))
        _names[_membership_path()] = cluster_name


def all_state_dir() -> str:
    return f"{paths.state_dir()}/clusters"


def state_dir() -> str | None:
    found = name()
    return found and f"{all_state_dir()}/{found}"


def required_state_dir() -> str:
    """Like `state_dir`, for code that is reached only on a cluster."""
    directory = state_dir()
    assert directory, "this host has not joined a cluster"
    return directory


def state_dirs() -> list[str]:
    """List the directories whose jobs this host sees: its own, and its cluster's."""
    return list(filter(None, [host.state_dir(), state_dir()]))


def shared_dir() -> str:
    """Return where to keep what the cluster's other hosts need too. With no cluster, the host's."""
    return state_dir() or host.state_dir()


def stored_path(relative: str) -> str:
    """Return a file's path in `shared_dir`, unless only the host has it, from before it joined."""
    shared, own = f"{shared_dir()}/{relative}", f"{host.state_dir()}/{relative}"
    return own if own != shared and not os.path.exists(shared) and os.path.exists(own) else shared


def holds(path: str) -> bool:
    """Return whether `path` is part of a cluster's state."""
    return path.startswith(f"{all_state_dir()}/")


@contextmanager
def locked(path: str, timeout: float) -> Iterator[None]:
    """Hold a lock that excludes the cluster's other hosts too.

    On GPFS, flock excludes only this host's processes. A POSIX lock reaches every host, but does
    not exclude our own threads. So both are taken, on two files, because NFS makes them one kind.
    """
    with locks.locked(path, timeout):
        wait = locks.Wait(f"another host to release {path} (up to {timeout:g} s)")
        fd = os.open(f"{path}.hosts", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            while not _try_posix_lock(fd):
                if wait.seconds >= timeout:
                    raise LOCK_BUSY(f"{path} stayed locked for {timeout:g} s", "Try again.")
                wait.pause()
            yield
        finally:
            os.close(fd)


def _try_posix_lock(fd: int) -> bool:
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # POSIX allows either for "it is locked".
        return False
    return True


def _membership_path() -> str:
    return f"{host.state_dir()}/cluster.json"
