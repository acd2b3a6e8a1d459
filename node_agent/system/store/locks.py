"""File locks. The kernel frees them when their holder dies, so none can leak."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from node_agent.protocol.errors import LOCK_BUSY
from node_agent.system.store.durable import make_directories, remove_file

_LONGEST_PAUSE = 0.03
_SILENT_SECONDS = 1.0

_report: Callable[[str], None] | None = None


def report_waits_to(report: Callable[[str], None] | None) -> None:
    """Choose where this process says that it is waiting. Each entry point calls this once."""
    global _report
    _report = report


class Wait:
    """The pauses of a loop that waits for another process. A long wait is reported, once."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._began = time.monotonic()
        self._pause = 0.001
        self._is_reported = False

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def pause(self) -> None:
        if _report and not self._is_reported and self.seconds >= _SILENT_SECONDS:
            self._is_reported = True
            _report(f"waiting for {self._what}")
        time.sleep(self._pause)
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)


@contextmanager
def locked(path: str, timeout: float, *, temporary: bool = False) -> Iterator[None]:
    """Hold an exclusive lock on `path`. A `temporary` lock's file is removed on release."""
    make_directories(os.path.dirname(path))
    wait = Wait(f"another process to release {path} (up to {timeout:g} s)")
    while True:
        fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            while not _try_lock(fd, fcntl.LOCK_EX):
                if wait.seconds >= timeout:
                    raise LOCK_BUSY(f"{path} stayed locked for {timeout:g} s", "Try again.")
                wait.pause()
            if temporary and not os.fstat(fd).st_nlink:
                continue  # Its last holder removed this file, so locking it excludes nobody.
            try:
                yield
            finally:
                if temporary:
                    remove_file(path)
            return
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
