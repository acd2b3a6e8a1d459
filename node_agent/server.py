"""The node's server: one process for each channel, which answers one call at a time."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from node_agent import handlers
from node_agent.protocol.errors import BAD_REQUEST, Exit, OrcaError, name_this_machine
from node_agent.protocol.frames import (
    Call,
    Data,
    Failure,
    Hello,
    Note,
    Reply,
    Streamed,
    Welcome,
)
from node_agent.protocol.link import READY_MARKER, GarbledError, Link, LinkError, encode
from node_agent.queue import process as queue_process
from node_agent.system import failures
from node_agent.system.context import Context
from node_agent.system.store import build, locks, skill_roots

# A channel whose link died between calls must not keep a process here for ever.
_IDLE_SECONDS = 900


class _Operation(msgspec.Struct):
    op: str


class _Controller:
    def __init__(self, link: Link) -> None:
        self._link = link

    def send(self, frame: Streamed) -> None:
        self._link.send(frame)

    def receive(self, timeout: float, wake_on: Sequence[int] = ()) -> Streamed | None:
        frame = self._link.receive(timeout, wake_on)
        if frame is None or isinstance(frame, Data):
            return frame
        raise GarbledError(f"a {type(frame).__name__} frame came in the middle of a call")

    def note(self, text: str) -> None:
        with suppress(LinkError):
            self._link.send(Note(text))


def serve() -> None:
    link = _open_link()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        # Exit by raising, so that a call in progress can undo what it has done.
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    try:
        link.write(READY_MARKER + encode(Welcome(build.identity())))
        _answer_calls(link)
    except GarbledError as error:
        with suppress(LinkError):
            link.send(_failure(BAD_REQUEST(str(error))))
        sys.exit(Exit.USAGE)
    except LinkError:
        # Nothing is left to flush, and tearing the interpreter down would only slow the next call.
        os._exit(0)


def _open_link() -> Link:
    """Move the channel off fds 0 and 1, so that no child process or stray print can write to it."""
    link = Link(os.dup(0), os.dup(1))
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.close(nothing)
    return link


def _answer_calls(link: Link) -> None:
    context = None
    while (frame := link.receive(_IDLE_SECONDS)) is not None:
        if isinstance(frame, Hello):
            context = Context(frame.settings, _Controller(link))
            skill_roots.note(frame.settings)
            name_this_machine(frame.settings.name)
            locks.report_waits_to(context.peer.note)
            queue_process.revive()
        elif isinstance(frame, Call) and context:
            link.begin_call()
            link.write(_answer(frame, context))
            link.end_call()
        elif not isinstance(frame, Data):  # Data is the rest of an upload that was refused.
            raise GarbledError(f"a {type(frame).__name__} frame came where none was expected")


def _answer(call: Call, context: Context) -> bytearray:
    try:
        reply = handlers.call(_decode(call), context)
        # On the wire that is the same as a `Raw` of its encoding, which would be one more copy.
        return encode(Reply(reply))
    except LinkError:
        raise
    except Exception as error:
        return encode(_failure(_explain(error)))


def _explain(error: Exception) -> OrcaError:
    explained = failures.explain(error)
    if explained.code == "NO_SUCH_SESSION" and (name := explained.details.get("session")):
        from node_agent.handlers import queue_hints

        with suppress(OrcaError, OSError):
            return queue_hints.explain_missing_job(name) or explained
    return explained


def _decode(call: Call) -> Any:
    try:
        kind, _ = handlers.find(_decoder(_Operation).decode(call.request).op)
        return _decoder(kind).decode(call.request)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BAD_REQUEST(f"the request is not valid: {error}") from error


@cache
def _decoder(kind: type[Any]) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind)


def _failure(error: OrcaError) -> Failure:
    # A file's name need not be UTF-8, but a frame's text must.
    message, hint = (text.encode(errors="replace").decode() for text in (error.message, error.hint))
    return Failure(error.code, error.exit_code, message, hint, error.details)
