"""Disks that can be filled: a small tmpfs where one can be mounted, else a limit on file size."""

import os
import resource
import subprocess
import threading
from contextlib import contextmanager, suppress

import psutil

_PAGE = 4096


class SmallDisk:
    description = "a tmpfs of its own for each machine, filled by a ballast file (ENOSPC)"

    def __init__(self, home):
        self._home = home

    @contextmanager
    def full(self, spare_pages):
        ballast = self._home / f"ballast-{threading.get_ident()}"
        with open(ballast, "wb") as file:
            size = 0
            # Others write and delete meanwhile.
            while (room := self._free() - spare_pages * _PAGE) > 0:
                with suppress(OSError):
                    os.posix_fallocate(file.fileno(), size, room)
                    size += room
        try:
            yield
        finally:
            ballast.unlink()

    def close(self):
        subprocess.run(["umount", "--lazy", self._home], check=True)

    def _free(self):
        status = os.statvfs(self._home)
        return status.f_bavail * status.f_frsize


class SizeLimit:
    """Every write to a file by the machine's running controllers, servers and supervisors fails."""

    description = "nothing could be mounted, so RLIMIT_FSIZE on the product's processes (EFBIG)"

    def __init__(self, processes):
        self._processes = processes

    @contextmanager
    def full(self, spare_pages):
        ours = [process for process, role in self._processes() if role != "other"]
        _limit(ours, spare_pages * 128)
        try:
            yield
        finally:
            # Twice, for a child that was being started during the first pass.
            for _ in range(2):
                _limit([process for process, _role in self._processes()], resource.RLIM_INFINITY)

    def close(self):
        pass


def make(home, megabytes, processes):
    """`processes` lists the machine's processes, each with its role."""
    home.mkdir(parents=True)
    options = f"size={megabytes}m,mode=0755"
    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", options, "tmpfs", home], capture_output=True
    )
    return SizeLimit(processes) if mount.returncode else SmallDisk(home)


def _limit(processes, size):
    for process in processes:
        with suppress(psutil.Error):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
