"""Calling a handler for a person at this machine's terminal."""

import select
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import click
import msgspec

from node_agent import handlers
from node_agent.cli import show
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import Data, Event, NodeSettings, Note, Request, Streamed
from node_agent.protocol.limits import check_limits
from node_agent.protocol.logs import LogLines
from node_agent.system.context import Context
from node_agent.system.text import printable
from node_agent.workers import names

R = TypeVar("R")


class _Person:
    def send(self, frame: Streamed) -> None:
        if isinstance(frame, Note):
            self.note(frame.text)
        elif isinstance(frame, Data):
            click.echo(frame.data, nl=False, err=frame.stream == "stderr")
        elif isinstance(frame, Event):  # Of our verbs, only `logs --follow` has events.
            show.lines(msgspec.msgpack.decode(frame.body, type=LogLines).lines)

    def receive(self, timeout: float, wake_on: Sequence[int] = ()) -> None:
        select.select(wake_on, [], [], min(max(timeout, 0), 3600))

    def note(self, text: str) -> None:
        click.echo(printable(text), err=True)


def context() -> Context:
    name = "local"
    with suppress(OrcaError):  # Only a spawn needs it, and its receipt's check will say so.
        name = next(iter(names.known()), name)
    return Context(NodeSettings(name=name), _Person())


def call(request: Request[R]) -> R:
    check_limits(request)
    _, handler = handlers.find(str(request.__struct_config__.tag))
    reply: R = handler(request, context())
    return reply
