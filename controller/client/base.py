"""The base class of every client: one node's config entry, and one connection to that node."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import TypeVar

from controller import config
from controller.files.known_hashes import KnownHashes
from controller.link.connection import Connection, Notify, OnEvent
from node_agent.protocol.frames import Data, Request

R = TypeVar("R")
C = TypeVar("C", bound="Client")


class Client:
    """One node. It connects at the first call, and again whenever the link has dropped.

    `name` is `local`, a configured name or an ssh alias. `notify` is given each line of progress
    and each warning. Threads may share a client, and a forked child may go on using it: each
    call in progress has a channel of its own.
    """

    def __init__(self, name: str, *, notify: Notify | None = None) -> None:
        self.name = name
        self._entry = config.entry(name, notify)
        self._known_hashes = KnownHashes()
        # The caller closes this once it has shown the answer, which forgets the saved operation
        # ids. If the caller is killed before that, a repeat of the command still finds them.
        self._once_shown: ExitStack | None = None
        self._connection = Connection(
            config.endpoint(name, self._entry), config.settings(name, self._entry), notify
        )

    def close(self) -> None:
        """Disconnect, which ends other threads' calls too. Jobs and workers keep running."""
        self._connection.close()

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def _call(
        self, request: Request[R], on_event: OnEvent | None = None, upload: Iterable[Data] = ()
    ) -> R:
        return self._connection.call(request, on_event, upload)

    def _notify(self, text: str) -> None:
        self._connection.notify(text)
