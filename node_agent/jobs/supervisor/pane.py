"""Moving bytes between a job and its tmux pane. A slow or vanished pane never holds the job up."""

import os
import select
import termios
import tty
from collections.abc import Sequence
from contextlib import suppress

from node_agent.jobs.log.masking import Mask
from node_agent.system.store import disk

_KEYBOARD, _DISPLAY = 0, 1
_CHUNK_BYTES = 1 << 16
_MAX_UNSHOWN_BYTES = 1 << 20
_MAX_CHUNKS_AT_EXIT = 256


class PaneRelay:
    """Shows output in the pane. A `terminal_fd` is relayed both ways, and copied to the log."""

    def __init__(self, log_fd: int, terminal_fd: int | None, hidden: Sequence[bytes]) -> None:
        self._log_fd = log_fd
        self._mask = Mask(hidden)
        self._terminal_fd = terminal_fd
        self._is_open = True
        self._unshown = bytearray()
        self._untyped = b""
        os.set_blocking(_DISPLAY, False)
        if terminal_fd is not None:
            os.set_blocking(terminal_fd, False)
            with suppress(termios.error):
                tty.setraw(_KEYBOARD, termios.TCSANOW)

    def show(self, output: bytes) -> None:
        if self._is_open:
            self._unshown += output
            del self._unshown[:-_MAX_UNSHOWN_BYTES]

    def relay(self, timeout: float, wake_on: int) -> bool:
        """Wait for input or output, and pass it on.

        Return whether the job wrote to its terminal.
        """
        readers, writers = [wake_on], [_DISPLAY] if self._unshown else []
        if (terminal := self._terminal_fd) is not None:
            readers.append(terminal)
            if self._untyped:
                writers.append(terminal)
            elif self._is_open:
                readers.append(_KEYBOARD)
        # Not poll, which macOS does not offer for terminals.
        readable, writable, _ = select.select(readers, writers, [], timeout)
        try:
            if _KEYBOARD in readable:
                self._untyped = os.read(_KEYBOARD, _CHUNK_BYTES)
                self._is_open = bool(self._untyped)
            if _DISPLAY in writable:
                del self._unshown[: os.write(_DISPLAY, self._unshown[:_CHUNK_BYTES])]
        except BlockingIOError:
            pass
        except OSError:
            self._is_open = False
            self._unshown.clear()
        if terminal is not None and terminal in writable:
            with suppress(OSError):
                self._untyped = self._untyped[os.write(terminal, self._untyped) :]
        return terminal in readable and self._take_output()

    def drain(self) -> None:
        """Read the job's last output, up to a limit, since a leftover process may never stop."""
        for _ in range(_MAX_CHUNKS_AT_EXIT):
            if not self._take_output():
                break
        self._log(self._mask.flush())

    def _take_output(self) -> bool:
        if self._terminal_fd is None:
            return False
        try:
            output = os.read(self._terminal_fd, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # How Linux says that the other side has been closed.
            output = b""
        if not output:
            self._terminal_fd = None
            return False
        self.show(output)
        self._log(self._mask.feed(output))
        return True

    def _log(self, output: bytes) -> None:
        if output:
            with suppress(OSError):  # A full disk must not stop a worker from being seen.
                disk.write(self._log_fd, output)
