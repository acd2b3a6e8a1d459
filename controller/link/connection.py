"""Calls to one node, over a channel that is opened, and its build installed, when needed."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec

from controller.archive.sources import build_id
from controller.link.channel import Channel
from controller.link.retry import random_between, retry
from controller.ssh import Endpoint, PipedProcess
from controller.state import outages
from node_agent.protocol.errors import (
    BUILD_MISMATCH,
    REPLY_LOST,
    TIMED_OUT,
    Exit,
    OrcaError,
)
from node_agent.protocol.frames import (
    Call,
    Data,
    Event,
    Failure,
    Hello,
    NodeSettings,
    Note,
    Reply,
    Request,
    Welcome,
)
from node_agent.protocol.limits import check_limits
from node_agent.protocol.link import READY_MARKER, GarbledError, LinkError, encode

R = TypeVar("R")
Notify = Callable[[str], None]
OnEvent = Callable[[Data | Event], None]

# Well short of the time after which the node hangs up on an idle channel.
_STALE_SECONDS = 600
_MAX_IDLE_CHANNELS = 4
_THROTTLED_RETRIES = 4
_CANCEL_POLL_SECONDS = 0.2


class Cancelled(BaseException):
    """Raised in a cancelled call. Like KeyboardInterrupt, it passes through any retry loop."""


def _ignore(_anything: object) -> None:
    pass


class Connection:
    """Makes calls to one node. Each has a channel to itself, so threads never mix up replies."""

    def __init__(self, endpoint: Endpoint, settings: NodeSettings, notify: Notify | None) -> None:
        self.endpoint = endpoint
        self.settings = settings
        self.notify: Notify = notify or _ignore
        self.trace: Notify | None = None
        self.may_install = True
        self.head_start: PipedProcess | None = None
        # Another thread may set this, to end the call in progress and refuse any more.
        self.cancelled = threading.Event()
        # Whether a request that may change something has been sent.
        self.may_have_changed = False
        # Threads share these two through single atomic operations: a lock might be held at a fork.
        self._idle: list[Channel] = []
        self._busy: list[Channel] = []

    def call(
        self, request: Request[R], on_event: OnEvent | None = None, upload: Iterable[Data] = ()
    ) -> R:
        """Send one request and return its reply.

        UNREACHABLE means that nothing was changed, and REPLY_LOST that something may have been.
        """
        self._check_cancelled()
        check_limits(request)
        started = time.monotonic()
        message = encode(Call(msgspec.Raw(msgspec.msgpack.encode(request))))
        if channel := self._take_idle_channel():
            try:
                return self._exchange(channel, request, message, on_event, upload, started)
            except OrcaError as error:
                # The link may have died unnoticed while the channel was idle.
                repeatable = request.read_only and on_event is None
                if not repeatable or channel.is_aborted or error.exit_code != Exit.UNREACHABLE:
                    raise
        # Sending early saves a round trip, but then a failure to connect would prove nothing.
        channel = self._open(message if request.read_only else b"")
        return self._exchange(
            channel, request, b"" if request.read_only else message, on_event, upload, started
        )

    def install(self) -> bool:
        """Check every file of our build on the node, and repair it. Return whether any changed."""
        from controller.link.installing import install

        return install(self.endpoint, self.notify)

    def close(self) -> None:
        for channel in self._busy.copy():
            if not channel.is_closed:
                channel.abort()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _check_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled

    def _take_idle_channel(self) -> Channel | None:
        while True:
            try:
                channel = self._idle.pop()
            except IndexError:
                return None
            is_fresh = time.monotonic() - channel.used_at < _STALE_SECONDS
            if is_fresh and not (channel.is_closed or channel.is_aborted):
                with suppress(LinkError):
                    channel.link.receive(0)
                    return channel
            channel.close()

    @contextmanager
    def _using(self, channel: Channel) -> Iterator[None]:
        """Keep the channel for the next call if the block succeeds, and otherwise close it."""
        self._busy.append(channel)
        try:
            yield
        except BaseException:
            channel.close()
            raise
        finally:
            self._busy.remove(channel)
        channel.used_at = time.monotonic()
        if len(self._idle) < _MAX_IDLE_CHANNELS:
            self._idle.append(channel)
        else:
            channel.close()

    def _open(self, first_call: bytes | bytearray) -> Channel:
        try:
            channel = self._connect(first_call)
        except OrcaError as error:
            if not (self.may_install and BUILD_MISMATCH.matches(error)):
                raise
            self.install()
            channel = self._connect(first_call)
        outages.note_contact(self.endpoint.name)
        return channel

    def _connect(self, first_call: bytes | bytearray) -> Channel:
        """Start a channel and exchange greetings, retrying while sshd throttles new connections."""
        was_throttled = False

        def attempt() -> Channel:
            nonlocal was_throttled
            was_throttled = False
            with ExitStack() as on_failure:
                channel = self._start()
                on_failure.callback(channel.close)
                try:
                    self._greet(channel, first_call)
                except LinkError as error:
                    if not isinstance(error, GarbledError) and channel.was_refused_by_the_node():
                        raise self._not_installed(channel) from error
                    was_throttled = channel.was_throttled()
                    raise channel.unreachable(error) from error
                on_failure.pop_all()
            return channel

        pauses = (random_between(0.1, 0.6) for _ in range(_THROTTLED_RETRIES))
        return retry(attempt, pauses, when=lambda _: was_throttled)

    def _greet(self, channel: Channel, first_call: bytes | bytearray) -> None:
        channel.link.write(encode(Hello(self.settings)) + first_call)
        channel.await_marker(READY_MARKER)
        if channel.link.receive(self.endpoint.timeout) != Welcome(build_id()):
            raise GarbledError("the answer is not from this build of orca-node")

    def _start(self) -> Channel:
        argv = self.endpoint.serve_argv()
        if self.trace:
            import shlex

            self.trace(shlex.join(argv))
        early, self.head_start = self.head_start, None
        # Its last word only tells the node what to import first.
        return Channel(self.endpoint, argv, early if early and early.argv[:-1] == argv else None)

    def _not_installed(self, channel: Channel) -> OrcaError:
        name = self.endpoint.name
        last_line = channel.process.stderr_text().rpartition("\n")[2]
        return BUILD_MISMATCH(
            f"{name} cannot start build {build_id()}: {last_line}",
            f"Run: orca-ctl provision -n {name}",
        )

    def _exchange(
        self,
        channel: Channel,
        request: Request[R],
        message: bytes | bytearray,
        on_event: OnEvent | None,
        upload: Iterable[Data],
        started: float,
    ) -> R:
        with self._using(channel):
            try:
                self._check_cancelled()
                if not request.read_only:
                    self.may_have_changed = True
                channel.link.begin_call()
                channel.link.write(message)
                outcome = self._await_outcome(channel, request, on_event or _ignore, upload)
                channel.link.end_call()
                reply = _decode(outcome, request) if isinstance(outcome, Reply) else None
            except LinkError as error:
                raise self._lost(channel, request, error) from None
        if self.trace:
            milliseconds = (time.monotonic() - started) * 1000
            self.trace(f"{self.endpoint.name}: {type(request).__name__} {milliseconds:.0f} ms")
        if isinstance(outcome, Failure):
            raise OrcaError(*msgspec.structs.astuple(outcome))
        return reply  # type: ignore[return-value]

    def _await_outcome(
        self, channel: Channel, request: Request[Any], on_event: OnEvent, upload: Iterable[Data]
    ) -> Reply | Failure:
        deadline = time.monotonic() + request.deadline_seconds()
        link, to_send = channel.link, iter(upload)
        while True:
            chunk = next(to_send, None)
            if chunk is not None:
                link.send(chunk)
            frame = link.receive(0 if chunk is not None else _CANCEL_POLL_SECONDS)
            if isinstance(frame, (Reply, Failure)):
                return frame
            if isinstance(frame, Note):
                self.notify(f"{self.endpoint.name}: {frame.text}")
            elif isinstance(frame, Data | Event):
                on_event(frame)
            elif frame is not None:
                raise GarbledError(f"a {type(frame).__name__} frame came out of turn")
            self._check_cancelled()
            if channel.is_aborted:
                raise LinkError("aborted")
            if time.monotonic() >= deadline:
                raise (TIMED_OUT if request.read_only else REPLY_LOST)(
                    f"{self.endpoint.name} gave no reply in {request.deadline_seconds():g} s",
                    "See what took effect with `orca-ctl status`, then repeat the command.",
                )

    def _lost(self, channel: Channel, request: Request[Any], error: LinkError) -> BaseException:
        if self.cancelled.is_set():
            return Cancelled()
        if request.read_only:
            return channel.unreachable(error)
        return REPLY_LOST(
            f"{self.endpoint.name} may or may not have acted: {channel.reason(error)}",
            "Repeat the same command: it takes effect only once.",
        )


def _decode(reply: Reply, request: Request[R]) -> R:
    try:
        decoded: R = _reply_decoder(type(request)).decode(reply.body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise GarbledError(f"the reply is not valid: {error}") from error
    return decoded


@cache
def _reply_decoder(kind: type[Any]) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(get_args(kind.__orig_bases__[0])[0])
