"""Which nodes the server offers, and a client of one for each call, reusing idle channels."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from controller import config
from controller.client.node import Node
from controller.files.known_hashes import KnownHashes
from controller.link.connection import Notify
from node_agent.protocol.errors import USAGE

_IDLE_PER_NODE = 3
_ALLOW_LIST = "REMOTE_FLEET_HOSTS"


def offered_hosts() -> list[str]:
    """The hosts that tools accept: those of the user's allow-list, or else every known node."""
    if not _has_allow_list():
        return config.known_nodes()
    names = (name.strip() for name in os.environ[_ALLOW_LIST].split(","))
    return list(dict.fromkeys(filter(None, names)))


def _has_allow_list() -> bool:
    return bool(os.environ.get(_ALLOW_LIST, "").strip())


def _require_offered(host: str) -> None:
    if host in offered_hosts():
        return
    if _has_allow_list():
        raise USAGE(
            f"{host[:100]!r} is not in {_ALLOW_LIST}",
            "orca_nodes lists those that are. The user adds one in this server's environment.",
        )
    raise USAGE(
        f"{host[:100]!r} is neither a configured node nor an alias in the ssh config",
        "orca_nodes lists them. The user adds one with: orca-ctl provision -n NODE",
    )


class Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: defaultdict[str, list[Node]] = defaultdict(list)
        # A file read over one channel may be patched over another.
        self._known_hashes: defaultdict[str, KnownHashes] = defaultdict(KnownHashes)

    @contextmanager
    def lend(
        self, host: str, notify: Notify, cancelled: threading.Event, once_shown: ExitStack
    ) -> Iterator[Node]:
        _require_offered(host)
        node = self._take(host, notify)
        node._connection.notify = notify
        node._connection.cancelled = cancelled
        node._once_shown = once_shown
        try:
            yield node
        finally:
            with self._lock:
                if len(self._idle[host]) < _IDLE_PER_NODE:
                    self._idle[host].append(node)
                else:
                    node.close()

    def _take(self, host: str, notify: Notify) -> Node:
        entry = config.entry(host)
        with self._lock:
            while self._idle[host]:
                node = self._idle[host].pop()
                if node._entry == entry:  # The server may outlive many edits of the config.
                    return node
                node.close()
            node = Node(host, notify=notify)
            node._known_hashes = self._known_hashes[host]
        return node
