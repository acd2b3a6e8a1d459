"""What an operation is given besides its arguments: the node's settings, and who asked."""

import select
from collections.abc import Sequence
from typing import Protocol

from node_agent.protocol.errors import USAGE
from node_agent.protocol.frames import NodeSettings, Streamed
from node_agent.system.store import paths


class Peer(Protocol):
    """The controller, or a person at `orca-node`. Both methods raise LinkError once it has gone."""

    def send(self, frame: Streamed) -> None: ...

    def receive(self, timeout: float, wake_on: Sequence[int] = ()) -> Streamed | None:
        """Return the peer's next frame, or None after `timeout` or once a `wake_on` is readable.

        A long operation sleeps in this, and so learns that nobody is waiting any more.
        """

    def note(self, text: str) -> None:
        """Show progress if anyone still listens. Unlike `send`, this never fails."""


class NoPeer:
    """The peer of an operation that nobody is connected to, such as one that starts by itself."""

    def send(self, frame: Streamed) -> None:
        """Drop the frame."""

    def receive(self, timeout: float, wake_on: Sequence[int] = ()) -> None:
        select.select(wake_on, [], [], min(max(timeout, 0), 3600))

    def note(self, text: str) -> None:
        """Drop the note."""


class Context:
    def __init__(self, settings: NodeSettings, peer: Peer) -> None:
        self.settings = settings
        self.peer = peer

    def path(self, typed: str) -> str:
        """Return the absolute path on this node for a path that was typed on the PM."""
        if "\0" in typed:
            raise USAGE("a path cannot hold a NUL character")
        return paths.resolve(typed, self.settings.pm_home)
