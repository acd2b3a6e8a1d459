"""A loopback TCP relay that can delay, stall and cut a link, and counts what crosses it."""

import queue
import socket
import threading
import time
from contextlib import suppress

UP, DOWN = "up", "down"


class Relay:
    """`up` is towards the node. `delay` is in seconds each way, so a round trip costs twice it."""

    def __init__(self, node_port):
        self.delay = 0.0
        self.refusing = False
        self.cuts = 0
        self._node_port = node_port
        self._lock = threading.RLock()
        self._sockets = []
        self._allowance = {}
        self._flowing = threading.Event()
        self._flowing.set()
        self.reset_counts()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        _in_background(self._accept)

    def reset_counts(self):
        """`round_trips` counts the times that the node spoke after the PM had."""
        self.connections = self.round_trips = 0
        self.bytes = {UP: 0, DOWN: 0}
        self._last_direction = DOWN

    def cut(self):
        """Close every open connection. New ones are accepted unless `refusing` is set."""
        with self._lock:
            self.cuts += 1
            self._allowance.clear()
            ends, self._sockets = self._sockets, []
        for end in ends:
            _hang_up(end)

    def cut_after(self, **allowance):
        """Cut once `up=N` or `down=N` more bytes have passed. `cuts` tells whether it fired."""
        self._allowance = allowance

    def stall(self):
        """Deliver nothing, and close nothing, until `resume`."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def close(self):
        _hang_up(self._listener)
        self.cut()
        self.resume()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._join(self._listener.accept()[0])

    def _join(self, pm):
        node = socket.socket()
        if self.refusing or node.connect_ex(("127.0.0.1", self._node_port)):
            pm.close()
            node.close()
            return
        with self._lock:
            self.connections += 1
            self._sockets += [pm, node]
        for source, sink, direction in ((pm, node, UP), (node, pm, DOWN)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_flight = queue.SimpleQueue()
            _in_background(self._take_in, source, in_flight)
            _in_background(self._deliver, in_flight, sink, direction)

    def _take_in(self, source, in_flight):
        with suppress(OSError):
            while chunk := source.recv(1 << 18):
                in_flight.put((time.monotonic() + self.delay, chunk))
        in_flight.put((time.monotonic() + self.delay, b""))

    def _deliver(self, in_flight, sink, direction):
        with suppress(OSError):
            while True:
                due, chunk = in_flight.get()
                time.sleep(max(0, due - time.monotonic()))
                self._flowing.wait()
                if not chunk:
                    sink.shutdown(socket.SHUT_WR)
                    return
                allowed = self._count(direction, len(chunk))
                sink.sendall(chunk[:allowed])
                if self._allowance.get(direction) == 0:
                    self.cut()

    def _count(self, direction, size):
        with self._lock:
            if direction in self._allowance:
                size = min(size, self._allowance[direction])
                self._allowance[direction] -= size
            self.bytes[direction] += size
            self.round_trips += (self._last_direction, direction) == (UP, DOWN)
            self._last_direction = direction
        return size


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()


def _in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
