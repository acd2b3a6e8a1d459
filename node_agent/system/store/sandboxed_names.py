"""Telling from its name alone that a directory is a sandboxed worker's.

The worker cannot rename its tree, whereas it could remove a marker inside.
"""

import os
import re

SUFFIX = ".sandboxed"
_IN_A_SANDBOX = re.compile(rf"-\w{{8}}{re.escape(SUFFIX)}(\.scratch-\w+)?(/|\Z)")


def is_sandboxed(directory: str) -> bool:
    """Return whether a sandboxed worker can write, or could once write, this directory."""
    return any(_IN_A_SANDBOX.search(path) for path in (directory, os.path.realpath(directory)))
