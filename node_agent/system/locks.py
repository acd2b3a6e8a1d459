"""File locks. The kernel frees them when their holder dies, so none can leak."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from node_agent.protocol.errors import LOCK_BUSY
from node_agent.system.durable import make_directories

_LONGEST_PAUSE = 0.03


@contextmanager
def locked(path: str, timeout: float) -> Iterator[None]:
    make_directories(os.path.dirname(path))
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + timeout
        pause = 0.001
        while not _try_lock(fd, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise LOCK_BUSY(f"{path} stayed locked for {timeout:g} s", "Try again.")
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
        yield
    finally:
        os.close(fd)


def is_locked(path: str) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _try_lock(fd, fcntl.LOCK_SH)
    finally:
        os.close(fd)


def _try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
