"""Looking at processes and signalling them, each pinned by pid and start time.

Linux is read from /proc directly: psutil costs start-up time, and derives start times from the
wall clock, which moves. Everything else goes through psutil.
"""

import errno
import os
import sys
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress

from msgspec import Struct

HAS_PROC = sys.platform == "linux"
_MAX_RELISTINGS = 4
# These failures say nothing about one process: the next look would fail too.
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class Pin(Struct, frozen=True, array_like=True):
    """A pid with its start time, which identifies one process for as long as this boot lasts."""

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
    """Read a process. Return None if it does not exist, or is hidden from this user."""
    if pid <= 0:  # macOS lists its kernel as pid 0, but getsid(0) answers for the caller.
        return None
    if not HAS_PROC:
        return _look_with_psutil(pid)
    line = read_proc(pid, "stat")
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


def look_at_all(listed: Iterable[int]) -> dict[int, Process]:
    """Look at each pid. A process that cannot be read is left out, and does not end the scan."""
    found = {}
    for pid in listed:
        try:
            if process := look(pid):
                found[pid] = process
        except OSError as error:
            if error.errno in _OUT_OF_RESOURCES:
                raise
    return found


def may_belong_to_a_job(number: int) -> bool:
    """Return whether this pid, process group or session is one that a job could have.

    1 is init. To kill(), 0 means the caller's own group, and -1 every process of the user.
    """
    return number > 1


def pin_of(pid: int) -> Pin:
    """Return a process's pin. If there is no such process, the pin matches none."""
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

    return set(psutil.pids()) - {0}


def table() -> dict[int, Process]:
    """Return every process that can be seen, by pid."""
    found: dict[int, Process] = {}
    listed: set[int] = set()
    # One that forks and exits between the listing and the look leaves a child that is in neither.
    for _ in range(_MAX_RELISTINGS):
        new = sorted(pids() - listed, reverse=True)
        listed.update(new)
        seen = look_at_all(new)
        found |= seen
        if len(seen) == len(new):
            break
    return found


def children(pid: int) -> list[int]:
    """List the children of a process's main thread, without a scan. Only Linux can tell."""
    return list(map(int, read_proc(pid, f"task/{pid}/children").split())) if HAS_PROC else []


def user_id(pid: int) -> int | None:
    if HAS_PROC:
        ids = read_proc(pid, "status").partition(b"\nUid:")[2].split(maxsplit=1)
        return int(ids[0]) if ids else None
    import psutil

    with unless_unreadable():
        return psutil.Process(pid).uids().real
    return None


def environment(pid: int) -> dict[str, str]:
    """Return the environment that a process started with, or {} if it cannot be read."""
    if HAS_PROC:
        return parse_environment(read_proc(pid, "environ"))
    import psutil

    with unless_unreadable():
        return psutil.Process(pid).environ()
    return {}


def variables(pid: int, names: Iterable[str]) -> dict[str, str]:
    """Return only these of its `environment`, which is several times faster."""
    if not HAS_PROC:
        everything = environment(pid)
        return {name: everything[name] for name in names if name in everything}
    block, found = b"\0" + read_proc(pid, "environ"), {}
    for name in names:
        _, is_set, rest = block.rpartition(f"\0{name}=".encode())
        if is_set:
            found[name] = os.fsdecode(rest.partition(b"\0")[0])
    return found


def parse_environment(block: bytes) -> dict[str, str]:
    entries = (entry.partition("=") for entry in os.fsdecode(block).split("\0"))
    return {name: value for name, equals, value in entries if name and equals}


def arguments(pid: int) -> list[str]:
    if HAS_PROC:
        return os.fsdecode(read_proc(pid, "cmdline")).rstrip("\0").split("\0")
    import psutil

    with unless_unreadable():
        return psutil.Process(pid).cmdline() or [""]
    return [""]


def with_file_open(path: str) -> list[int]:
    """Return the pids of this user's processes that have `path` open. This is slow."""
    import psutil

    found, real_path = [], os.path.realpath(path)
    for pid in sorted(pids()):
        with unless_unreadable():
            files = psutil.Process(pid).open_files() if user_id(pid) == os.getuid() else []
            if any(file.path == real_path for file in files):
                found.append(pid)
    return found


def unless_unreadable() -> AbstractContextManager[None]:
    """Suppress what psutil raises about a process. On macOS that is more than its own errors."""
    import psutil

    return suppress(psutil.Error, OSError, SystemError)


def send(pin: Pin, number: int) -> None:
    """Signal that very process, if it is still there and this user may."""
    if may_belong_to_a_job(pin.pid) and is_alive(pin):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pin.pid, number)


def send_to_group(group: int, number: int) -> bool:
    """Signal a process group. Return whether it exists and this user may signal it."""
    if may_belong_to_a_job(group):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
            return True
    return False


def adopt_orphans() -> None:
    """On Linux, become the parent of every descendant whose own parent dies."""
    if sys.platform == "linux":
        import ctypes

        set_child_subreaper = 36
        ctypes.CDLL(None).prctl(set_child_subreaper, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def reap(pid: int = -1) -> dict[int, int]:
    """Reap the children that have ended. Return their exit codes, as a shell would give them."""
    ended = {}
    with suppress(ChildProcessError):
        while (found := os.waitpid(pid, os.WNOHANG))[0]:
            ended[found[0]] = exit_code(found[1])
    return ended


def exit_code(wait_status: int) -> int:
    """Return the exit code as a shell would give it: 128 plus its number for a signal."""
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def read_proc(pid: int, name: str) -> bytes:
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
            name = ""
            with unless_unreadable():  # psutil reads the arguments to complete a long name.
                name = found.name()
            # The public create_time() shifts in a long-lived process once the clock has stepped.
            # This is the kernel's own value, which psutil uses to tell processes apart.
            started = found._proc.create_time(monotonic=True)  # type: ignore[attr-defined]
            return Process(
                pid,
                started=round(started * 100),
                parent=found.ppid(),
                group=os.getpgid(pid),
                session=os.getsid(pid),
                name=name,
                is_zombie=found.status() == psutil.STATUS_ZOMBIE,
            )
    except (psutil.Error, ProcessLookupError, PermissionError):
        return None
    except SystemError as error:
        raise OSError(errno.EIO, f"process {pid} cannot be read: {error}") from error
