"""Disks that can be filled: a small tmpfs where one can be mounted, else a limit on file size."""

import resource
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress

import psutil

_PAGE = 4096


class SmallDisk:
    description = "a tmpfs of its own for each machine, shrunk to what it holds (ENOSPC)"

    def __init__(self, home, megabytes):
        self._home, self._size = home, megabytes << 20
        self._fillers, self._lock = 0, threading.Lock()

    @contextmanager
    def full(self, spare_pages):
        with self._lock:
            self._fillers += 1
            # It cannot shrink below what others have written meanwhile.
            while not self._resize(shutil.disk_usage(self._home).used + spare_pages * _PAGE):
                pass
        try:
            yield
        finally:
            with self._lock:
                self._fillers -= 1
                assert self._fillers or self._resize(self._size)

    def close(self):
        subprocess.run(["umount", "--lazy", self._home], check=True)

    def _resize(self, size):
        remount = ["mount", "-o", f"remount,size={size}", self._home]
        return subprocess.run(remount, capture_output=True).returncode == 0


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
    return SizeLimit(processes) if mount.returncode else SmallDisk(home, megabytes)


def _limit(processes, size):
    for process in processes:
        with suppress(psutil.Error):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
