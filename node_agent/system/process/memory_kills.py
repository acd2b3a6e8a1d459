"""Noticing that the kernel killed a process in our cgroup for lack of memory.

Under systemd, tmux 3.4 and later put each pane in a scope. After one such kill systemd sends TERM
to the whole scope, and the counter read here is what tells that TERM from a user's.
"""

import time
from contextlib import suppress

# systemd reacts within milliseconds, but a node that is out of memory is slow.
_RECENT_SECONDS = 10.0


class MemoryKills:
    """Call `poll` every few seconds, so that an old kill is not taken for a recent one."""

    def __init__(self) -> None:
        self._cgroup, self._count = _read_counter()
        self._noticed_at: float | None = None

    def poll(self) -> None:
        cgroup, count = _read_counter()
        if cgroup is None:
            return
        if cgroup == self._cgroup and count > self._count:
            self._noticed_at = time.monotonic()
        self._cgroup, self._count = cgroup, count

    def happened_just_now(self) -> bool:
        self.poll()
        noticed_at = self._noticed_at
        return noticed_at is not None and time.monotonic() - noticed_at < _RECENT_SECONDS


def _read_counter() -> tuple[str | None, int]:
    """Return our cgroup and its number of kills. Without cgroup v2 the cgroup is None."""
    with suppress(OSError, ValueError, KeyError):
        with open("/proc/self/cgroup") as file:
            cgroup = dict(line.rstrip("\n").split("::", 1) for line in file if "::" in line)["0"]
        with open(f"/sys/fs/cgroup{cgroup}/memory.events") as file:
            return cgroup, int(dict(line.split() for line in file)["oom_kill"])
    return None, 0
