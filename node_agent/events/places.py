"""Where journals are: `events/`, in the state directory of the host and in its cluster's."""

import os
import zlib

from node_agent.events.journal import Journal
from node_agent.system.store import cluster


def everywhere() -> list[Journal]:
    """List the journals that this node reads, the host's own first."""
    return [Journal(f"{directory}/events") for directory in cluster.state_dirs()]


def journal_for(path: str) -> Journal:
    """Return the journal for the job or batch whose records are at `path`."""
    return everywhere()[-1 if cluster.holds(path) else 0]


def name_of(journal: Journal) -> str:
    """Return the journal's name in cursors, which is the same on every host that reads it."""
    return f"{zlib.crc32(os.fsencode(journal.directory)):08x}"
