"""Lends clients to the calls of a long-lived server, and reuses their idle connections."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from controller import config
from controller.client.node import Node
from controller.files.known_hashes import KnownHashes
from controller.link.connection import Notify

_IDLE_PER_NODE = 3


class Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: defaultdict[str, list[Node]] = defaultdict(list)
        # A file read over one channel may be patched over another.
        self._known_hashes: defaultdict[str, KnownHashes] = defaultdict(KnownHashes)

    @contextmanager
    def lend(
        self, name: str, notify: Notify, cancelled: threading.Event, once_shown: ExitStack
    ) -> Iterator[Node]:
        """Lend a client to one call. Close `once_shown` when the caller has its answer."""
        node = self._take(name, notify)
        node._connection.notify = notify
        node._connection.cancelled = cancelled
        node._once_shown = once_shown
        try:
            yield node
        finally:
            with self._lock:
                if len(self._idle[name]) < _IDLE_PER_NODE:
                    self._idle[name].append(node)
                else:
                    node.close()

    def _take(self, name: str, notify: Notify) -> Node:
        entry = config.entry(name)
        with self._lock:
            while self._idle[name]:
                node = self._idle[name].pop()
                if node._entry == entry:  # The server may outlive many edits of the config.
                    return node
                node.close()
            node = Node(name, notify=notify)
            node._known_hashes = self._known_hashes[name]
        return node
