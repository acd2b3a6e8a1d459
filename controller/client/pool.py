"""Lets the calls of a long-lived server reuse each other's idle channels."""

import threading
from collections import defaultdict
from collections.abc import Callable

from controller.client.base import Client
from controller.client.opener import CommandOpener
from controller.files.known_hashes import KnownHashes
from controller.link.channel import Channel
from controller.link.connection import Connection, Notify


class Pool:
    """What outlives a call: each node's idle channels, and the hashes of the files read there."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[str, tuple[object, list[Channel]]] = {}
        self._known_hashes: defaultdict[str, KnownHashes] = defaultdict(KnownHashes)

    def share_with(self, client: Client) -> None:
        """Give a new client its node's idle channels and hashes."""
        own = client._connection
        with self._lock:
            # The server may outlive many edits of the config. Dropping a channel closes it.
            entry, idle = self._idle.get(client.name, (None, []))
            if entry != client._entry:
                idle = []
                self._idle[client.name] = client._entry, idle
            client._known_hashes = self._known_hashes[client.name]
        client._connection = shared = _SharingConnection(own.endpoint, own.settings, own.notify)
        shared._idle, shared.cancelled, shared.may_install = idle, own.cancelled, own.may_install


class _SharingConnection(Connection):
    def close(self) -> None:
        self._idle = []  # The idle channels stay in the pool.
        super().close()


class PooledOpener(CommandOpener):
    """Opens the clients of one call. `check_node` raises for a node that it must not contact."""

    def __init__(self, pool: Pool, notify: Notify, check_node: Callable[[str], None]) -> None:
        super().__init__(notify, head_start=None)
        self._pool = pool
        self._check_node = check_node
        self._is_cancelled = False

    def cancel(self) -> None:
        """End the calls of every client, now and later. It does not block."""
        self._is_cancelled = True
        for client in self._clients:
            client._connection.cancelled.set()

    def _adopt(self, client: Client) -> None:
        self._check_node(client.name)
        self._pool.share_with(client)
        super()._adopt(client)
        if self._is_cancelled:
            client._connection.cancelled.set()
