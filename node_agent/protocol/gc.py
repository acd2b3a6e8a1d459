"""Removing old jobs, builds, backups and receipts."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol.frames import Request

DEFAULT_DAYS = 30
MAX_LISTED = 1000

Kind = Literal["job", "entry", "build", "backup", "receipt", "rescued", "ref", "snapshot"]


class Garbage(Struct):
    kind: Kind
    path: str


class NotRemoved(Struct):
    path: str
    reason: str


class GcResult(Struct):
    """`items` has the first MAX_LISTED of `count`. `skipped` is what could not be removed."""

    node: str
    executed: bool
    count: int
    items: list[Garbage]
    skipped: list[NotRemoved] = []


class Gc(Request[GcResult], tag="gc.gc", kw_only=True):
    execute: bool = False
    # For jobs and for the files that cleanups kept. With None, each has its own usual term.
    older_than_days: Annotated[float, Meta(ge=0)] | None = None

    def deadline_seconds(self) -> float:
        return 1800
