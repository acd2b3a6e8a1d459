"""The build that this process runs from: `builds/<id>-<target>/site-packages/`."""

import fcntl
import os
import sys

_SITE = os.path.abspath(__file__).rpartition("/node_agent/")[0]
DIRECTORY = os.path.dirname(_SITE)
IN_USE_LOCK = "in-use"


def identity() -> str:
    """Return the id of this build, or "source" when running from a checkout."""
    try:
        with open(f"{_SITE}/orca-build-id", "rb") as file:
            return file.read().decode()
    except FileNotFoundError:
        return "source"


def entry_argv(role: str) -> list[str]:
    """Return the command that starts another process of this build."""
    flags = ["-I"] if identity() == "source" else ["-I", "-S"]
    return [sys.executable, *flags, f"{_SITE}/node_agent/boot.py", role]


def hold() -> None:
    """Keep `gc`, on any host that shares this home, from pruning the build while we live."""
    try:  # noqa: SIM105 - contextlib would be imported before the build has been checked
        fcntl.flock(os.open(f"{DIRECTORY}/{IN_USE_LOCK}", os.O_RDONLY), fcntl.LOCK_SH)
    except OSError:
        pass  # Not installed, or no locks here; the second is for `doctor` to report.


def is_intact() -> bool:
    """Return whether each file that running needs has the size and mtime that were recorded.

    This is the quick check. `provision` compares the contents, and those of the sources too.
    """
    try:
        directory = os.open(DIRECTORY, os.O_RDONLY)
        with open(f"{DIRECTORY}/manifest", "rb") as file:
            entries = list(iter(lambda: file.readline().rstrip(b"\n"), b""))
        for entry in entries:
            size, modified, path = entry.split(b" ", 2)
            found = os.stat(path, dir_fd=directory)
            if found.st_size != int(size) or int(found.st_mtime) != int(modified):
                return False
        os.close(directory)
    except (OSError, ValueError):
        return False
    return bool(entries)
