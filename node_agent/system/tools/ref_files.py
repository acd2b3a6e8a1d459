"""What a repository's files make certain about a ref, which saves starting git."""

import os

from node_agent.system.store.regular import open_regular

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


def is_checked_out(git_dir: str, ref: str) -> bool:
    """Return True if this git directory's HEAD is certainly on the branch `ref`."""
    expected = os.fsencode(f"ref: {ref}\n")
    try:
        with open(open_regular(f"{git_dir}/HEAD", follow_symlinks=False), "rb") as file:
            return file.read(len(expected) + 1) == expected
    except OSError:
        return False


def _is_not_packed(common_dir: str, name: str) -> bool:
    try:
        with open(f"{common_dir}/packed-refs", "rb") as file:
            entries = file.read(_MAX_PACKED_BYTES)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return len(entries) < _MAX_PACKED_BYTES and os.fsencode(f" {name}") not in entries
