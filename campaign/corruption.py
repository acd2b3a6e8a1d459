"""Damaging a file of the product's state, in the ways that a crash or a bad disk does."""

import os
from contextlib import suppress

from node_agent.patch.journal import SCRATCH_PREFIX

_STATE = (".local/state", "project/.git/orchestration")
_RECENT_FILES = 15


def damage_recent_file(machine, damaged, rng):
    """Return the path in the machine's home, or None. `damaged` gets the old and new bytes."""
    with suppress(FileNotFoundError, IndexError):
        path = rng.choice(_recent_state_files(machine, damaged))
        with open(path, "r+b", buffering=0) as file:
            before = file.read()
            half = before[: len(before) // 2]
            noise = b"\xff" + rng.randbytes(len(before) - len(half))[1:]
            after = rng.choice([b"", half, bytes(len(before)), half + noise, b"[]"])
            # A backup that is still being filled will be met under its final name.
            for name in (path, path.replace(SCRATCH_PREFIX, "")):
                damaged[name] = (before, after)
            os.pwrite(file.fileno(), after, 0)
            file.truncate(len(after))
        return os.path.relpath(path, machine.home)
    return None


def _recent_state_files(machine, damaged):
    """Return those written last, which the next command is the most likely to read."""
    found = []
    for top in _STATE:
        for directory, below, names in os.walk(machine.home / top):
            if directory.endswith(".sandboxed") and "git" in below:
                below.remove("git")  # These are git's files, and the worker's script needs them.
            for path in (f"{directory}/{name}" for name in names if not name.endswith(".log")):
                with suppress(FileNotFoundError):
                    status = os.stat(path)
                    if status.st_size and path not in damaged and ".tmp" not in path:
                        found.append((status.st_mtime, path))
    return [path for _, path in sorted(found)[-_RECENT_FILES:]]
