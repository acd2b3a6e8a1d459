"""A shell's environment, umask and limits, as `cat` shows them when the shell execs it on Linux.

It serves in place of `report.py`, in a tenth of the time that Python takes to start.
"""

import resource
import shlex
from contextlib import suppress
from functools import cache

from node_agent.system.process import programs
from node_agent.system.process.shell import report

_FILES = [f"/proc/self/{name}" for name in ("status", "limits", "stat", "environ")]
# In `limits`, a row's name is padded to this width, and its place is its resource's number.
_NAME_WIDTH = 25
# Counted from the field after the program's name in `stat`.
_NICENESS_FIELD = 16


def command(fd: int) -> str | None:
    """Return what makes sh, bash, zsh or fish report to `fd`, or None if it cannot work here."""
    cat = _usable_cat()
    # It appends, because a profile may have set noclobber.
    return cat and f"exec {shlex.join([cat, *_FILES])} >> /dev/fd/{fd}"


def parse(written: bytes) -> report.Report | None:
    """Return the report, or None if `written` is something else, or was cut short."""
    if not (written.startswith(b"Name:") and written.endswith(b"\0")):
        return None
    status, _, rest = written.partition(b"\nLimit ")
    _heading, _, rest = rest.partition(b"\n")
    rows = []
    while rest.startswith(b"Max "):
        row, _, rest = rest.partition(b"\n")
        rows.append(row[_NAME_WIDTH:].split()[:2])
    stat, _, environ = rest.partition(b"\n")
    try:
        return (
            dict(entry.partition(b"=")[::2] for entry in environ.split(b"\0") if b"=" in entry),
            int(status.partition(b"\nUmask:")[2].split()[0], 8),
            int(stat.rpartition(b")")[2].split()[_NICENESS_FIELD]),
            {name: [*map(_limit, rows[getattr(resource, name)])] for name in report.own_limits()},
        )
    except (IndexError, ValueError):
        return None


def _limit(word: bytes) -> int:
    return resource.RLIM_INFINITY if word == b"unlimited" else int(word)


@cache
def _usable_cat() -> str | None:
    """Try the files on ourselves: Linux before 4.7, and some imitations of it, show too little."""
    written = b""
    with suppress(OSError):
        for path in _FILES:
            with open(path, "rb", buffering=0) as file:
                written += file.read()
    return programs.find("cat", "/usr/bin:/bin") if parse(written) else None
