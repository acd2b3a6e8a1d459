"""Looking at processes and signalling them, each pinned by pid and start time.

Linux is read from /proc directly: psutil costs start-up time, and derives start times from the
wall clock, which moves. Everything else goes through psutil.
"""

import os
import sys
import time
from contextlib import suppress

from msgspec import Struct

HAS_PROC = sys.platform == "linux"
_MAX_RELISTINGS = 4


class Pin(Struct, frozen=True, array_like=True):
    """One process, for as long as this boot lasts."""

    pid: int
    started: int


class Process(Struct, frozen=True):
    pid: int
    started: int
    parent: int
    group: int
    session: int
    name: str
    is_zombie: bool

    @property
    def pin(self) -> Pin:
        return Pin(self.pid, self.started)


def look(pid: int) -> Process | None:
    """None if there is no such process, or the system hides it from this user."""
    if not HAS_PROC:
        return _look_with_psutil(pid)
    line = _read_proc(pid, "stat")
    if not line:
        return None
    head, _, rest = line.rpartition(b") ")
    fields = rest.split()
    return Process(
        pid,
        started=int(fields[19]),
        parent=int(fields[1]),
        group=int(fields[2]),
        session=int(fields[3]),
        name=head.partition(b"(")[2].decode(errors="replace"),
        # A process whose first thread has ended shows as a zombie while the others run.
        is_zombie=fields[0] in b"ZX" and int(fields[17]) <= 1,
    )


def pin_of(pid: int) -> Pin:
    """If there is no such process, a pin that matches none."""
    found = look(pid)
    return found.pin if found else Pin(pid, 0)


def is_alive(pin: Pin) -> bool:
    # A pid can be reused; its start time cannot.
    found = look(pin.pid)
    return found is not None and found.started == pin.started and not found.is_zombie


def await_end(pin: Pin, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while is_alive(pin):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.005)
    return True


def pids() -> set[int]:
    if HAS_PROC:
        return {int(name) for name in os.listdir("/proc") if name.isdecimal()}
    import psutil

    return set(psutil.pids())


def table() -> dict[int, Process]:
    """Every process that can be seen, by pid."""
    found: dict[int, Process] = {}
    listed: set[int] = set()
    # One that forks and exits between the listing and the look leaves a child that is in neither.
    for _ in range(_MAX_RELISTINGS):
        new = sorted(pids() - listed, reverse=True)
        listed.update(new)
        seen = {pid: process for pid in new if (process := look(pid))}
        found |= seen
        if len(seen) == len(new):
            break
    return found


def user_id(pid: int) -> int | None:
    if HAS_PROC:
        ids = _read_proc(pid, "status").partition(b"\nUid:")[2].split(maxsplit=1)
        return int(ids[0]) if ids else None
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).uids().real
    return None


def environment(pid: int) -> dict[str, str]:
    """What it was started with; empty if that cannot be read."""
    if HAS_PROC:
        return parse_environment(_read_proc(pid, "environ"))
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).environ()
    return {}


def parse_environment(block: bytes) -> dict[str, str]:
    entries = (entry.partition("=") for entry in os.fsdecode(block).split("\0"))
    return {name: value for name, equals, value in entries if name and equals}


def arguments(pid: int) -> list[str]:
    if HAS_PROC:
        return os.fsdecode(_read_proc(pid, "cmdline")).rstrip("\0").split("\0")
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).cmdline() or [""]
    return [""]


def send(pin: Pin, number: int) -> None:
    """Signal that very process, if it is still there and this user may."""
    if is_alive(pin):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pin.pid, number)


def adopt_orphans() -> None:
    """On Linux, become the parent of every descendant whose own parent dies."""
    if sys.platform == "linux":
        import ctypes

        set_child_subreaper = 36
        ctypes.CDLL(None).prctl(set_child_subreaper, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def reap(pid: int = -1) -> dict[int, int]:
    """The exit code, as a shell would give it, of each child that has ended."""
    ended = {}
    with suppress(ChildProcessError):
        while (found := os.waitpid(pid, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(found[1])
            ended[found[0]] = code if code >= 0 else 128 - code
    return ended


def _read_proc(pid: int, name: str) -> bytes:
    # Any other failure, such as too many open files, must not pass for "gone".
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def _look_with_psutil(pid: int) -> Process | None:
    import psutil

    try:
        found = psutil.Process(pid)
        with found.oneshot():
            return Process(
                pid,
                started=round(found.create_time() * 100),
                parent=found.ppid(),
                group=os.getpgid(pid),
                session=os.getsid(pid),
                name=found.name(),
                is_zombie=found.status() == psutil.STATUS_ZOMBIE,
            )
    except (psutil.Error, ProcessLookupError, PermissionError):
        return None
