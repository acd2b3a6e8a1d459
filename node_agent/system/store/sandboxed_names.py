"""Telling from its name alone that a directory is a sandboxed worker's.

The worker cannot rename its tree, whereas it could remove a marker inside.
"""

import os
import re

SUFFIX = ".sandboxed"
_IN_A_SANDBOX = re.compile(rf"-\w{{8}}{re.escape(SUFFIX)}(\.scratch-\w+)?(/|\Z)")


def trusted_parent(path: str) -> str | None:
    """Return the directory that holds the sandboxed tree in which `path` is, if it is in one."""
    found = _IN_A_SANDBOX.search(path)
    return os.path.dirname(path[: found.start()]) if found else None


def is_sandboxed(directory: str) -> bool:
    """Return whether a sandboxed worker can write, or could once write, this directory."""
    return any(_IN_A_SANDBOX.search(path) for path in (directory, os.path.realpath(directory)))
