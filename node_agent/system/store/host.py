"""Which host this is. Hosts that share one home directory each keep their own state in it."""

import os
import sys
from functools import cache

from node_agent.system.store import paths


@cache
def identity() -> str:
    """Return a name for this host that outlasts reboots and changes of network.

    The kernel's hostname does not.
    """
    if chosen := os.environ.get("ORCA_HOST_ID"):
        return chosen.replace("/", "-")
    if sys.platform == "darwin":
        return _mac_hardware_uuid()
    # Machines cloned from one image share a machine-id, but not a configured hostname.
    name = _first_line("/etc/hostname")
    if name in ("", "localhost", "localhost.localdomain"):
        name = os.uname().nodename
    return f"{name.partition('.')[0]}-{_first_line('/etc/machine-id')[:12]}".rstrip("-")


@cache
def boot_id() -> str:
    """Return the id of this boot.

    It is empty on macOS, where a process's start time is absolute and tells boots apart by itself.
    """
    return _first_line("/proc/sys/kernel/random/boot_id")


def all_state_dir() -> str:
    return f"{paths.state_dir()}/hosts"


def state_dir() -> str:
    return f"{all_state_dir()}/{identity()}"


def _first_line(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.readline().strip().decode(errors="replace")
    except FileNotFoundError:
        return ""


def _mac_hardware_uuid() -> str:
    import ctypes

    uuid = ctypes.create_string_buffer(16)
    five_seconds = (ctypes.c_long * 2)(5, 0)
    if ctypes.CDLL(None, use_errno=True).gethostuuid(uuid, five_seconds):
        raise OSError(ctypes.get_errno(), "this Mac did not give its hardware UUID")
    return f"mac-{uuid.raw.hex()[:12]}"
