"""When a fault strikes: at a byte on a link, or before a side effect of a process."""

import os
import socket
import struct
import threading
from contextlib import contextmanager, nullcontext, suppress

from tests.support.relay import DOWN, UP, Relay

# A fault at one of these is set up before the command starts.
OUTPUT, SBATCH = "output", "sbatch"

# About how many side effects each process has during a command, and how many bytes go each way.
_PLACES = ("server", "controller", "supervisor", "queue", "checker", UP, DOWN)
_SIZES = {
    "launch": (12, 6, 22, 12, 0, 1000, 1100),
    "spawn": (50, 24, 26, 20, 6, 2600, 2600),
    "stop": (12, 2, 14, 6, 0, 700, 700),
    "retry": (10, 6, 22, 20, 0, 700, 1100),
    "wait": (2, 2, 20, 30, 14, 700, 1500),
    "status": (2, 2, 0, 0, 0, 600, 2500),
    "events": (6, 2, 0, 0, 0, 600, 3000),
    "answer": (20, 6, 4, 0, 0, 900, 900),
    "collect": (16, 12, 0, 0, 0, 1000, 2000),
    "land": (100, 70, 0, 0, 0, 3500, 6000),
    "cleanup": (100, 24, 14, 0, 0, 1800, 4500),
    "patch": (30, 6, 0, 0, 0, 1300, 1800),
    "rollback": (22, 2, 0, 0, 0, 650, 1800),
}
# The module of the node's handlers that a command's server loads, where its name is another.
_AREAS = {
    **dict.fromkeys(["launch", "stop"], "jobs"),
    **dict.fromkeys(["collect", "land", "cleanup"], "delivery"),
    "spawn": "workers",
    "retry": "queue",
    "answer": "answers",
    "rollback": "patch",
}


def sizes(command):
    """Return how many moments each place has during the command."""
    submits = command in ("launch", "retry")
    return {**dict(zip(_PLACES, _SIZES[command], strict=True)), OUTPUT: 1, SBATCH: int(submits)}


def target(place, command, session):
    """Return the name by which programs/tripwire.py knows the process at that place."""
    return {"server": _AREAS.get(command, command), "queue": "advance"}.get(
        place, f"{place}-{session}"
    )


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
        with _next_line(listener) as line:
            if line:
                strike(_peer_pid(line))
        # A forked child counts on from its parent's step, so both may halt. The second goes on.
        while line:
            with _next_line(listener) as line:
                pass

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


def _next_line(listener):
    """Return the connection of the next process to halt, or nothing once the order is withdrawn."""
    try:
        return listener.accept()[0]
    except OSError:
        return nullcontext()


def _peer_pid(line):
    peer = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    return struct.unpack("3i", peer)[0]
