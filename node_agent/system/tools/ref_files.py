"""Telling from a repository's files that a ref does not exist, which saves starting git."""

import os

# Past this size, git's own search of the file is faster than reading it.
_MAX_PACKED_BYTES = 1 << 18


def rule_out(common_dir: str, name: str) -> bool:
    """Return True if there is certainly no ref of this full name, and none below it."""
    if not os.path.isdir(f"{common_dir}/refs/heads"):  # With reftable it is a file.
        return False
    # In git's own order: packing writes the packed entry before it removes the loose one.
    try:
        os.lstat(f"{common_dir}/{name}")
    except FileNotFoundError:
        return _is_not_packed(common_dir, name)
    except OSError:
        pass
    return False


def _is_not_packed(common_dir: str, name: str) -> bool:
    try:
        with open(f"{common_dir}/packed-refs", "rb") as file:
            entries = file.read(_MAX_PACKED_BYTES)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return len(entries) < _MAX_PACKED_BYTES and os.fsencode(f" {name}") not in entries
