"""Reading a ref from its file, for callers that must not start git each time."""

import os
from contextlib import suppress

from node_agent.system.tools.git import Checkout

# A worker may have made the file as large as it likes.
_MAX_BYTES = 256 << 20
_MAX_LOOSE_BYTES = 1 << 10


def read(repository: Checkout, ref: str) -> str | None:
    """Return what the ref holds, which is a SHA unless it is damaged."""
    if os.path.isdir(f"{repository.common_dir}/reftable"):
        return repository.git.commit(ref)
    # In git's own order: packing writes the packed entry before it removes the loose one.
    if not os.path.isdir(loose := f"{repository.common_dir}/{ref}"):
        with suppress(FileNotFoundError, NotADirectoryError), repository.open_file(loose) as file:
            return file.read(_MAX_LOOSE_BYTES).strip().decode(errors="replace")
    packed = f"{repository.common_dir}/packed-refs"
    with suppress(FileNotFoundError), repository.open_file(packed) as file:
        entries = file.read(min(os.fstat(file.fileno()).st_size, _MAX_BYTES))
        before, found, _ = entries.partition(b" %s\n" % os.fsencode(ref))
        return before.rpartition(b"\n")[2].decode(errors="replace") if found else None
    return None
