"""Sending a snapshot of a directory for `launch --code`. The node stores each content once."""

import math
from typing import ClassVar, Literal

from msgspec import Struct, msgpack

from node_agent.protocol import digests
from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request

MAX_FILES = 50_000
MAX_BYTES = 2 << 30
MAX_DIFF_BYTES = 8 << 20

NO_SNAPSHOT = Code(
    "NO_SNAPSHOT", Exit.PRECONDITION, "The node does not have the snapshot of `--code` whole."
)


class CodeFile(Struct, array_like=True):
    """One entry of a snapshot. `path` is relative, and need not be UTF-8."""

    path: bytes
    kind: Literal["file", "directory", "symlink"]
    mode: int
    size: int = 0
    sha256: str = ""
    target: bytes = b""


class CodeSnapshot(Struct):
    """What `push` would send of a directory. In a repository, `diff` leads from `commit` to it."""

    files: list[CodeFile]
    commit: str | None = None
    diff: bytes = b""

    def id(self) -> str:
        return digests.sha256(msgpack.encode(self))[:32]


class Missing(Request[list[str]], tag="code.missing"):
    """Say which of these contents, given as SHA-256 and size, the node lacks."""

    read_only: ClassVar[bool] = True

    sizes: dict[str, int]


class Store(Request[None], tag="code.store"):
    """Receive the contents that were missing, as a push's frames, and store the snapshot.

    Repeating it does no harm.
    """

    snapshot: CodeSnapshot
    sent: list[CodeFile]

    def deadline_seconds(self) -> float:
        return math.inf
