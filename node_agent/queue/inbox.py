"""The reading end of the queue's named pipe. Only one process at a time can have it."""

import os
import select
from contextlib import ExitStack, suppress

from node_agent.jobs import queue_link
from node_agent.protocol.errors import OrcaError
from node_agent.system.store import locks

# Every system's pipes hold this much. If as much is waiting, more may have been turned away.
_NEARLY_FULL_BYTES = 4096


class Inbox:
    def __init__(self, held: ExitStack) -> None:
        self._held = held
        with suppress(FileExistsError):
            os.mkfifo(queue_link.pipe_path(), 0o600)
        self._fd = os.open(queue_link.pipe_path(), os.O_RDONLY | os.O_NONBLOCK)
        # With no writer, the pipe would always read as ended.
        writer = os.open(queue_link.pipe_path(), os.O_WRONLY)
        for fd in (self._fd, writer):
            held.callback(os.close, fd)

    @classmethod
    def claim(cls) -> "Inbox | None":
        """Become the queue's process, or return None if there is one."""
        held = ExitStack()
        try:
            # It waits a little, since a predecessor that is dying may still hold the lock.
            held.enter_context(locks.locked(f"{queue_link.directory()}/process.lock", 0.2))
        except OrcaError:
            return None
        return cls(held)

    def wait(self, seconds: float) -> tuple[bool, set[str] | None]:
        """Sleep until woken. Return whether we were, and the batches that changed (None: any)."""
        if not select.select([self._fd], [], [], seconds)[0]:
            return False, set() if os.path.exists(queue_link.pipe_path()) else None
        received = b""
        with suppress(BlockingIOError):
            while chunk := os.read(self._fd, 1 << 16):
                received += chunk
        return True, None if len(received) >= _NEARLY_FULL_BYTES else set(received.decode().split())

    def close(self) -> None:
        self._held.close()
