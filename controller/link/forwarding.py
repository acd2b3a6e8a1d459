"""Opens a node's port on the PM's loopback.

The listener is ours, and each connection goes through its own `ssh -W`. With `ssh -L`, a shared
ControlMaster would own the listener, and would keep it open after we had gone.
"""

import socket
import threading
from contextlib import suppress

from controller.link.connection import Notify
from controller.ssh import Endpoint, PipedProcess

_LOOPBACK = "127.0.0.1"
_CHUNK_BYTES = 1 << 16
_POLL_SECONDS = 0.2


class Forward:
    """A node's `remote_port`, open as `port` on this machine's loopback until it is closed.

    `is_direct` means that the node is `local`, so the port is here already and nothing is relayed.
    """

    def __init__(
        self, endpoint: Endpoint, session: str, remote_port: int, notify: Notify, *, renumber: bool
    ) -> None:
        self.node = endpoint.name
        self.session = session
        self.port = self.remote_port = remote_port
        self.is_direct = endpoint.alias is None
        self._endpoint = endpoint
        self._notify = notify
        self._closed = threading.Event()
        self._last_warning = ""
        self._connections: dict[socket.socket, PipedProcess] = {}
        self._accepting: threading.Thread | None = None
        if not self.is_direct:
            listener = _listen(0 if renumber else remote_port)
            self.port = listener.getsockname()[1]
            self._accepting = threading.Thread(target=self._accept, args=(listener,), daemon=True)
            self._accepting.start()

    @property
    def url(self) -> str:
        return f"http://{_LOOPBACK}:{self.port}"

    def as_reply(self) -> dict[str, object]:
        """Return the object that `orca-ctl forward --json` prints."""
        fields = ("node", "session", "remote_port", "port", "url")
        return {name: getattr(self, name) for name in fields}

    def wait(self) -> None:
        """Block until another thread closes the forward."""
        self._closed.wait()

    def close(self) -> None:
        """Stop listening, and end the connections that are open."""
        self._closed.set()
        if self._accepting:
            self._accepting.join()

    def __enter__(self) -> "Forward":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Forward({self.node}:{self.remote_port} at {self.url})"

    def _accept(self, listener: socket.socket) -> None:
        with listener:
            listener.settimeout(_POLL_SECONDS)
            while not self._closed.is_set():
                try:
                    self._connect(listener.accept()[0])
                except TimeoutError:
                    pass
                except OSError as error:  # Out of descriptors or processes, for now.
                    self._warn(error.strerror or str(error))
                    self._closed.wait(_POLL_SECONDS)
        for client, ssh in self._connections.copy().items():
            _disconnect(client)
            ssh.hang_up()

    def _connect(self, client: socket.socket) -> None:
        argv = self._endpoint.ssh_argv(["-W", f"localhost:{self.remote_port}"])
        self._connections[client] = PipedProcess(argv)
        threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        ssh = self._connections[client]
        with client:
            if _relay(client, ssh):
                self._last_warning = ""
            elif ssh.exit_code(1) and not self._closed.is_set():
                self._warn(
                    "nothing listens there, the node is down, or its sshd forbids forwarding "
                    f"({' '.join(ssh.stderr_text().splitlines()[-2:])})"
                )
            ssh.release()
            del self._connections[client]

    def _warn(self, reason: str) -> None:
        # A browser makes many connections, which all fail alike.
        if reason != self._last_warning:
            self._last_warning = reason
            self._notify(f"warning: no connection to {self.node}:{self.remote_port}: {reason}")


def _listen(preferred: int) -> socket.socket:
    """Listen on the `preferred` port, since pages often name their own, or else on any."""
    with suppress(OSError):
        return socket.create_server((_LOOPBACK, preferred))
    return socket.create_server((_LOOPBACK, 0))


def _relay(client: socket.socket, ssh: PipedProcess) -> bool:
    """Copy both ways until the node's side ends. Return whether it sent anything."""

    def upload() -> None:
        # Closing ssh's input passes a half-close on, while the reply may still be on its way.
        with suppress(OSError), open(ssh.write_fd, "wb") as to_node:
            while chunk := client.recv(_CHUNK_BYTES):
                to_node.write(chunk)
                to_node.flush()

    threading.Thread(target=upload, daemon=True).start()
    has_answered = False
    with suppress(OSError), open(ssh.read_fd, "rb", buffering=0) as from_node:
        while chunk := from_node.read(_CHUNK_BYTES):
            has_answered = True
            client.sendall(chunk)
    _disconnect(client)
    return has_answered


def _disconnect(client: socket.socket) -> None:
    """End a connection in a way that wakes the threads that are blocked on it."""
    with suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
