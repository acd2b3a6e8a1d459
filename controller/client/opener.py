"""Opens clients for the layers above, and wires each one to its caller."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from controller.client.base import Client
from controller.link.connection import Connection, Notify
from controller.ssh import PipedProcess

C = TypeVar("C", bound=Client)


class Opener:
    """Opens clients that send their progress and warnings to `notify`."""

    def __init__(self, notify: Notify | None = None) -> None:
        self.notify = notify

    def open(
        self,
        kind: type[C],
        node: str,
        *,
        notify: Notify | None = None,
        cancelled: threading.Event | None = None,
        may_install: bool = True,
    ) -> C:
        """Return a client of `node`. Setting `cancelled` ends its calls, from any thread."""
        client = kind(node, notify=notify or self.notify)
        client._connection.may_install = may_install
        if cancelled:
            client._connection.cancelled = cancelled
        self._adopt(client)
        return client

    @contextmanager
    def connection(self, node: str, cancelled: threading.Event) -> Iterator[Connection]:
        """Open a separate connection, for a call that will be abandoned by setting `cancelled`."""
        with self.open(Client, node, cancelled=cancelled) as client:
            yield client._connection

    def once_shown(self, action: Callable[[], None]) -> None:
        """Do `action` once the caller has the answer. A Python caller is about to get it."""
        action()

    def _adopt(self, client: Client) -> None:
        """Let a subclass take charge of a new client."""


class CommandOpener(Opener):
    """Opens the clients of one orca-ctl command, and closes them all when the command ends.

    `head_start` is an ssh process that was started before the command line was parsed. `trace`
    receives each ssh command and the time of each call.
    """

    def __init__(self, notify: Notify, head_start: PipedProcess | None) -> None:
        super().__init__(notify)
        self.trace: Notify | None = None
        self._head_start = head_start
        self._clients: list[Client] = []
        self._once_shown = ExitStack()

    def once_shown(self, action: Callable[[], None]) -> None:
        self._once_shown.callback(action)

    def mark_answer_shown(self) -> None:
        """Forget the saved operation ids, so that the same command now counts as a new one."""
        self._once_shown.close()

    def may_have_changed(self) -> bool:
        """Return whether any client has sent a request that can change something."""
        return any(client._connection.may_have_changed for client in self._clients)

    def close(self) -> None:
        for client in self._clients:
            # Cancel first, or a thread that is still in a call would report a lost connection.
            client._connection.cancelled.set()
            client.close()

    def _adopt(self, client: Client) -> None:
        self._clients.append(client)
        client._once_shown = self._once_shown
        client._connection.trace = self.trace
        # The connection uses the process only if it is the very command that it would have run.
        client._connection.head_start, self._head_start = self._head_start, None
