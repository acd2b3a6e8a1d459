"""When a fault strikes: at a byte on a link, or before a side effect of a process."""

import os
import socket
import struct
import threading
from contextlib import contextmanager, suppress

from tests.support.relay import Relay


class Link(Relay):
    """One controller's way to one node."""

    _trap = None

    @contextmanager
    def at_byte(self, direction, count, strike):
        """Call `strike` once `count` more bytes have passed. The rest waits until it returns."""
        self._trap = _Trap(direction, count, strike)
        try:
            yield
        finally:
            trap, self._trap = self._trap, None
            with trap.lock:
                trap.direction = None

    def _deliver(self, in_flight, sink, direction):
        super()._deliver(in_flight, _Tapped(sink, direction, lambda: self._trap), direction)


class _Trap:
    def __init__(self, direction, count, strike):
        self.direction, self.count, self.strike = direction, count, strike
        self.lock = threading.Lock()


class _Tapped:
    def __init__(self, sink, direction, current_trap):
        self._sink, self._direction, self._current_trap = sink, direction, current_trap
        self.shutdown = sink.shutdown

    def sendall(self, chunk):
        if (trap := self._current_trap()) and trap.direction == self._direction:
            with trap.lock:
                if trap.direction and trap.count < len(chunk):
                    trap.direction = None
                    self._sink.sendall(chunk[: trap.count])
                    chunk = chunk[trap.count :]
                    trap.strike(None)
                trap.count -= len(chunk)
        self._sink.sendall(chunk)


@contextmanager
def at_step(machine, target, step, strike):
    """Call `strike` with the pid of the process that programs/tripwire.py halts, if one is."""
    name = f"{target}.{step}.{os.urandom(3).hex()}"
    orders = machine.directory / "orders"
    listener = socket.create_server(str(machine.directory / name), family=socket.AF_UNIX)
    (machine.directory / name).rename(orders / name)

    def await_halt():
        try:
            line, _ = listener.accept()
        except OSError:  # Withdrawn.
            return
        with line:
            peer = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
            strike(struct.unpack("3i", peer)[0])

    waiter = threading.Thread(target=await_halt, daemon=True)
    waiter.start()
    try:
        yield
    finally:
        listener.shutdown(socket.SHUT_RDWR)
        waiter.join()
        listener.close()
        for path in (orders / name, orders / f".{name}"):
            with suppress(FileNotFoundError):
                path.unlink()
