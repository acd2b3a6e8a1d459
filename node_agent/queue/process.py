"""Keeping the queue moving: by its process on a host, and by Slurm on a cluster.

Every connection calls `revive`, so imports wait until needed.
"""

import os
import time
from contextlib import suppress

from node_agent.system.store import build, host

_KEEP_UP_SECONDS = 2

_next_keep_up = 0.0


def revive() -> None:
    """Start the queue's process if entries are left and it has gone, as after a reboot."""
    with suppress(OSError):
        if os.listdir(f"{host.state_dir()}/queue/open") and not _is_running():
            _start()


def _is_running() -> bool:
    from node_agent.jobs import queue_link

    return queue_link.has_process()


def announce_change(batch_id: str) -> None:
    """Tell the queue's process of a change, or start it. Call it under the lock, before the change.

    The process reads the batch only once it gets the lock. So if the caller is killed just after
    its write, that write is still acted on.
    """
    from node_agent.jobs import queue_link
    from node_agent.queue import store

    if store.is_on_cluster(batch_id):  # Slurm starts its entries.
        return
    argv, shell = build.entry_argv("advance"), os.environ.get("SHELL")
    store.write_latest_build(store.LatestBuild(build.DIRECTORY, argv, shell))
    if not queue_link.wake(batch_id):
        _start()


def keep_up_with_slurm(*, wants_reasons: bool = False) -> None:
    """Act on what has happened to the cluster's jobs, if there are any. A loop may call this."""
    from node_agent.system.store import cluster

    global _next_keep_up
    if (wants_reasons or time.monotonic() >= _next_keep_up) and cluster.name():
        from node_agent.queue.slurm import advancing

        advancing.keep_up(wants_reasons=wants_reasons)
        _next_keep_up = time.monotonic() + _KEEP_UP_SECONDS


def tell_slurm() -> None:
    """Have Slurm act on a change to the cluster's batches. Call it after releasing the lock."""
    from node_agent.queue import store

    if batch_ids := store.open_ids_of_cluster():
        from node_agent.queue.slurm import advancing

        advancing.tell_slurm(batch_ids)


def _start() -> None:
    from node_agent.system.process import background

    background.start("advance", tag="queue")
