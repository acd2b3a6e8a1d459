"""Calling a handler for a person at this machine's terminal."""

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
from node_agent.system.context import Context, NoPeer
from node_agent.system.store import skill_roots
from node_agent.system.store.text import printable
from node_agent.workers.admission import names

R = TypeVar("R")


class _Person(NoPeer):
    def send(self, frame: Streamed) -> None:
        if isinstance(frame, Note):
            self.note(frame.text)
        elif isinstance(frame, Data):
            click.echo(frame.data, nl=False, err=frame.stream == "stderr")
        elif isinstance(frame, Event):  # Of our commands, only `logs --follow` has events.
            show.lines(msgspec.msgpack.decode(frame.body, type=LogLines).lines)

    def note(self, text: str) -> None:
        click.echo(printable(text), err=True)


def context(name: str | None = None) -> Context:
    """Return this node's settings under one of the names that PMs gave it, by default the first."""
    known: list[str] = []
    with suppress(OrcaError):  # Only a spawn needs it, and its receipt's check will say so.
        known = names.known()
    config_dir = skill_roots.config_dir([name, *known] if name in known else known)
    name = name or next(iter(known), "local")
    return Context(NodeSettings(name=name, config_dir=config_dir), _Person())


def call(request: Request[R], node: str | None = None) -> R:
    check_limits(request)
    reply: R = handlers.call(request, context(node))
    return reply
