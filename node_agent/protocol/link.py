"""Length-prefixed msgpack frames over a pair of descriptors, with pings and a limit on silence."""

import os
import select
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from node_agent.protocol.errors import TOO_LARGE
from node_agent.protocol.frames import Call, Event, Frame, Ping, Reply
from node_agent.protocol.inbox import Inbox

MAX_FRAME_BYTES = 64 << 20
PING_SECONDS = 5.0
SILENCE_SECONDS = 45.0
# Whatever precedes this was printed by the login shell's rc files.
READY_MARKER = b"\0orca-node ready\0"

_HEADER_BYTES = 4
_BULK_BYTES = 8 << 20
_WIDE_PIPE_BYTES = 1 << 20
_MAX_PREAMBLE_BYTES = 1 << 20
_decoder = msgspec.msgpack.Decoder(Frame)
_encoder = msgspec.msgpack.Encoder()


class LinkError(Exception):
    """The other end has gone, fell silent, or sent something that is not a frame."""


class GarbledError(LinkError):
    """What arrived is not a frame."""


def encode(frame: Frame) -> bytearray:
    wire = bytearray(_HEADER_BYTES)
    _encoder.encode_into(frame, wire, _HEADER_BYTES)
    size = len(wire) - _HEADER_BYTES
    if size > MAX_FRAME_BYTES:
        raise TOO_LARGE(f"a message of {size:,} bytes is past the limit of {MAX_FRAME_BYTES:,}")
    wire[:_HEADER_BYTES] = size.to_bytes(_HEADER_BYTES, "big")
    return wire


class Link:
    """One end of a channel. It owns both descriptors, and one thread at a time may use it."""

    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._read_fd = read_fd
        self._write_fd = write_fd
        # A write that blocks on a dead link could never notice the silence.
        os.set_blocking(write_fd, False)
        self._inbox = Inbox()
        self._input_poller = self._poller()
        self._carried_bytes = 0
        self._heard_at = time.monotonic()
        self._writing = threading.Lock()
        self._closed = threading.Event()
        self._pinger: threading.Thread | None = None
        self._in_call = False

    def begin_call(self) -> None:
        """Send pings until `end_call`, and treat a long silence as a lost connection."""
        self._heard_at = time.monotonic()
        self._in_call = True
        if self._pinger is None:
            self._pinger = threading.Thread(target=self._ping_during_calls, daemon=True)
            self._pinger.start()

    def end_call(self) -> None:
        self._in_call = False

    def send(self, frame: Frame) -> None:
        self.write(encode(frame))

    def write(self, data: bytes | bytearray) -> None:
        rest: bytes | bytearray | memoryview = data
        self._count(len(rest))
        with self._writing:
            while rest:
                try:
                    if (written := os.write(self._write_fd, rest)) == len(rest):
                        return
                    rest = memoryview(rest)[written:]
                except BlockingIOError:
                    self._wait(time.monotonic() + SILENCE_SECONDS, writable=True)
                except OSError as error:
                    raise LinkError("the connection closed") from error

    def receive(self, timeout: float, wake_on: Sequence[int] = ()) -> Frame | None:
        """Return the next frame but a ping; None after `timeout`, or if `wake_on` is readable."""
        deadline = time.monotonic() + timeout
        waiting = True
        while True:
            frame = self._take_frame()
            if frame is None:
                if not waiting:
                    return None
                waiting = self._wait(deadline, wake_on)
            elif not isinstance(frame, Ping):
                return frame

    def skip_to(self, marker: bytes, timeout: float) -> bytes:
        """Read through `marker`, and return what came before it."""
        deadline = time.monotonic() + timeout
        waiting = True
        while (position := (unread := bytes(self._inbox.unread())).find(marker)) < 0:
            if len(unread) > _MAX_PREAMBLE_BYTES:
                raise GarbledError("the login shell printed more than 1 MiB")
            if not waiting:
                raise LinkError(f"no answer within {timeout:g} s")
            waiting = self._wait(deadline)
        self._inbox.drop(position + len(marker))
        return unread[:position]

    def close(self) -> None:
        with self._writing:
            if not self._closed.is_set():
                self._closed.set()
                os.close(self._write_fd)
                os.close(self._read_fd)

    def _take_frame(self) -> Frame | None:
        if len(self._inbox) < _HEADER_BYTES:
            return None
        unread = self._inbox.unread()
        size = int.from_bytes(unread[:_HEADER_BYTES], "big")
        if size > MAX_FRAME_BYTES:
            raise GarbledError(f"a frame claims {size:,} bytes; the limit is {MAX_FRAME_BYTES:,}")
        end = _HEADER_BYTES + size
        if len(unread) < end:
            return None
        payload = unread[_HEADER_BYTES:end]
        self._inbox.drop(end)
        try:
            frame: Frame = _decoder.decode(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise GarbledError(f"a frame is not valid: {error}") from error
        # A `Raw` field points into what it was decoded from, and the inbox will be reused.
        if isinstance(frame, Call):
            frame.request = frame.request.copy()
        elif isinstance(frame, (Reply, Event)):
            frame.body = frame.body.copy()
        return frame

    def _wait(self, deadline: float, wake_on: Sequence[int] = (), writable: bool = False) -> bool:
        """Read what has arrived. Return False if the deadline passed or `wake_on` is readable."""
        poller = self._poller(wake_on, writable) if wake_on or writable else self._input_poller
        limit = min(deadline - time.monotonic(), PING_SECONDS)
        ready = dict(poller.poll(max(limit, 0) * 1000))
        now = time.monotonic()
        if self._read_fd in ready:
            self._read()
            self._heard_at = now
        elif (self._in_call or writable) and now - self._heard_at > SILENCE_SECONDS:
            raise LinkError(f"the link was silent for {SILENCE_SECONDS:g} s")
        return now < deadline and ready.keys().isdisjoint(wake_on)

    def _poller(self, wake_on: Sequence[int] = (), writable: bool = False) -> "select.poll":
        poller = select.poll()
        for fd in (self._read_fd, *wake_on):
            poller.register(fd, select.POLLIN)
        if writable:
            poller.register(self._write_fd, select.POLLOUT)
        return poller

    def _read(self) -> None:
        try:
            size = self._inbox.fill(self._read_fd)
        except BlockingIOError:  # One socket may be both descriptors.
            return
        except OSError as error:
            raise LinkError("the connection broke") from error
        if not size:
            raise LinkError("the connection closed")
        self._count(size)

    def _count(self, size: int) -> None:
        """Count bytes, and enlarge the pipes once there have been many.

        That saves most of a copy's context switches, but Linux limits each user's pipe memory.
        """
        if self._carried_bytes < _BULK_BYTES <= self._carried_bytes + size:
            import fcntl

            for fd in (self._read_fd, self._write_fd):
                with suppress(OSError, AttributeError):  # A socket, or not Linux.
                    fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)
        self._carried_bytes += size

    def _ping_during_calls(self) -> None:
        ping = encode(Ping())
        while not self._closed.wait(PING_SECONDS):
            if self._in_call and self._writing.acquire(blocking=False):
                # So short a write is whole or nothing, and the main thread reports a dead link.
                with suppress(OSError):
                    if not self._closed.is_set():
                        os.write(self._write_fd, ping)
                self._writing.release()
