"""Copies in either direction.

A copy goes in batches. The source lists `CopyEntry`s, the destination answers with a `Want` for
each that may differ, and the source sends, for each want in turn, `Data` frames of these streams:
any number of CHUNK, and then one of END, SAME, NEWER and FAILED.
"""

import math
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.files import Skipped
from node_agent.protocol.frames import R, Request

COPY_REFUSED = Code("COPY_REFUSED", Exit.REFUSED, "Files could not be copied, and none was.")
COPY_PARTIAL = Code("COPY_PARTIAL", Exit.UNCERTAIN, "Some files were copied and others were not.")

CHUNK = "chunk"
END = "end"  # Its data is the CRC-32 of the whole file.
SAME = "same"
NEWER = "newer"
FAILED = "failed"  # Its data is the reason.

BATCH_ENTRIES = 2000
MAX_NAMED = 50


class CopyEntry(Struct, array_like=True):
    """`path` is relative to what is copied, and empty for that itself. It need not be UTF-8."""

    path: bytes
    kind: Literal["file", "directory", "symlink"]
    mode: int
    size: int
    mtime_ns: int
    target: bytes = b""


class Want(Struct, array_like=True):
    entry: CopyEntry
    # The file that is there may not be replaced.
    protected: bool = False
    # The hash of the file that is there, if its size is the entry's.
    sha256: bytes = b""
    # What an interrupted copy left.
    partial_bytes: int = 0
    partial_sha256: bytes = b""


class CopyResult(Struct):
    """A copy's result, counted in files and links. Its lists name only the first few."""

    destination: str = ""
    copied: int = 0
    unchanged: int = 0
    bytes_sent: int = 0
    bytes_resumed: int = 0
    failed: list[Skipped] = []
    failed_count: int = 0
    # FIFOs, sockets and devices.
    skipped: list[Skipped] = []
    skipped_count: int = 0
    # By .gitignore. An ignored directory counts once.
    ignored_count: int = 0
    # A push changed a running job's files, or replaced an edit; or a pull's glob matched nothing.
    warnings: list[str] = []

    def warn(self, text: str) -> None:
        self.add(CopyResult(warnings=[text]))

    def fail(self, path: str, reason: str) -> None:
        self.add(CopyResult(failed=[Skipped(path, reason)], failed_count=1))

    def add(self, other: "CopyResult") -> None:
        self.copied += other.copied
        self.unchanged += other.unchanged
        self.bytes_sent += other.bytes_sent
        self.bytes_resumed += other.bytes_resumed
        self.failed = (self.failed + other.failed)[:MAX_NAMED]
        self.failed_count += other.failed_count
        self.skipped = (self.skipped + other.skipped)[:MAX_NAMED]
        self.skipped_count += other.skipped_count
        self.ignored_count += other.ignored_count
        self.warnings = list(dict.fromkeys(self.warnings + other.warnings))[:MAX_NAMED]


class CopyProgress(Struct):
    """A copy's progress. `total_bytes` grows as more of a large tree is listed."""

    path: str
    done_bytes: int
    total_bytes: int


class CopyBatch(Struct):
    root: bytes
    entries: list[CopyEntry]
    # What could not be listed.
    result: CopyResult
    next_path: bytes | None


class CopyPlan(Struct):
    root: bytes
    wants: list[Want]
    # What needs no data: unchanged files, and those that cannot be written.
    result: CopyResult
    # The destination itself is unusable.
    is_destination_unusable: bool = False


class _NoDeadline(Request[R]):
    def deadline_seconds(self) -> float:
        """Set no limit, since a large file may take any time. Pings show that the node is alive."""
        return math.inf


class PushPlan(_NoDeadline[CopyPlan], tag="transfer.push_plan"):
    """Say which of these entries the node lacks."""

    read_only: ClassVar[bool] = True

    path: str
    # The source's own name, for when it goes inside `path`.
    name: bytes
    batch: CopyBatch
    overwrite: bool


class PushData(_NoDeadline[CopyResult], tag="transfer.push_data"):
    """Receive the files that the node said it lacks."""

    root: bytes
    wants: list[Want]
    overwrite: bool


class PullPlan(Request[CopyBatch], tag="transfer.pull_plan"):
    """List the next batch of what is under a path."""

    read_only: ClassVar[bool] = True

    path: str
    start: bytes
    glob: Annotated[str, Meta(max_length=1024)] | None = None


class PullData(_NoDeadline[None], tag="transfer.pull_data"):
    """Send the data that the controller wants."""

    read_only: ClassVar[bool] = True

    root: bytes
    wants: list[Want]
