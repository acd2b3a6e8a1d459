"""Load, memory and disk."""

import os

from node_agent.system.process import processes


def cores() -> int:
    return os.cpu_count() or 1


def load() -> tuple[float, float, float]:
    """Return the load averages over 1, 5 and 15 minutes."""
    return os.getloadavg()


def memory() -> tuple[int, int]:
    """Return the total and the available bytes of memory."""
    if processes.HAS_PROC:  # Every status asks, and importing psutil would slow it by a fifth.
        with open("/proc/meminfo", "rb") as file:
            kibibytes = dict(line.split()[:2] for line in file)
        return int(kibibytes[b"MemTotal:"]) << 10, int(kibibytes[b"MemAvailable:"]) << 10
    import psutil

    found = psutil.virtual_memory()
    return found.total, found.available


def disk(path: str) -> tuple[int, int]:
    """Return the total and the free bytes of the disk where `path` is, or would be made."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    found = os.statvfs(path)
    return found.f_blocks * found.f_frsize, found.f_bavail * found.f_frsize
