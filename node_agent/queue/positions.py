"""How many entries wait ahead of each batch.

Every submission's reply gives its place. So that a client which submits many does not pay for the
whole queue each time, a process reads a batch again only when its file has been replaced.
"""

import os
from collections import Counter
from typing import NamedTuple

from node_agent.queue import batches, store


class _Waiting(NamedTuple):
    rank: tuple[int, str]
    batch_id: str
    is_on_cluster: bool
    entries: int
    file_version: tuple[int, int, int]


_known: dict[str, _Waiting] = {}


def entries_ahead() -> dict[str, int]:
    """Return the count for each open batch. A host's queue and its cluster's are counted apart."""
    global _known
    found = (_look(batch_id, path) for batch_id, path in store.open_files())
    _known = {waiting.batch_id: waiting for waiting in found if waiting}
    ahead, totals = {}, Counter[bool]()
    for waiting in sorted(_known.values()):
        ahead[waiting.batch_id] = totals[waiting.is_on_cluster]
        totals[waiting.is_on_cluster] += waiting.entries
    return ahead


def _look(batch_id: str, path: str) -> _Waiting | None:
    try:
        file = os.stat(path)
    except OSError:
        return None
    # With times in whole seconds this can miss a change. That only makes a shown place stale.
    version = file.st_ino, file.st_mtime_ns, file.st_size
    if (known := _known.get(batch_id)) and known.file_version == version:
        return known
    for batch in store.readable([batch_id]):
        queued = batch.states.count(batches.QUEUED)
        return _Waiting(batch.rank(), batch_id, batch.is_on_cluster, queued, version)
    return None
