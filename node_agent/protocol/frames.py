"""The frames of one channel: a Hello each way, then calls, one at a time.

A call is a `Call`, any number of `Note`, `Data` and `Event` frames, and one `Reply` or `Failure`.
"""

from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Raw, Struct

R = TypeVar("R")


class Request(Struct, Generic[R], tag_field="op", forbid_unknown_fields=True):
    """The arguments of one operation, named by its tag and answered with an `R`.

    Unknown fields are refused, since a dropped `dry_run` would be destructive.
    """

    # A read-only request is sent without waiting for the node's Welcome, and may be retried.
    read_only: ClassVar[bool] = False

    def deadline_seconds(self) -> float:
        """Return how long the controller waits for the reply while the connection is alive."""
        return 120


class NodeSettings(Struct, omit_defaults=True):
    """What the PM's config says about the node, for as long as the channel lasts."""

    name: str = "local"
    config_dir: str | None = None
    tmux: str | None = None
    shell_init: str | None = None
    # The PM's shell expands `~` to this, which the node may not have.
    pm_home: str | None = None


class Hello(Struct, tag=True):
    settings: NodeSettings


class Welcome(Struct, tag=True):
    build: str


class Call(Struct, tag=True):
    request: Raw


class Reply(Struct, tag=True):
    body: Raw


class Failure(Struct, tag=True):
    code: str
    exit_code: int
    message: str
    hint: str
    details: dict[str, Any]


class Note(Struct, tag=True):
    """Progress or a warning, for a person."""

    text: str


class Data(Struct, tag=True, omit_defaults=True):
    """Bytes of a stream, in either direction. `offset` is where they start, if that matters."""

    data: bytes
    stream: str = ""
    offset: int = 0


class Event(Struct, tag=True):
    """A struct whose type the running operation defines."""

    body: Raw


class Ping(Struct, tag=True):
    pass


Streamed = Note | Data | Event
Frame = Hello | Welcome | Call | Reply | Failure | Note | Data | Event | Ping
