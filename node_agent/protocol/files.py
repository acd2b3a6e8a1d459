"""Reading, listing and searching a node's files."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request
from node_agent.protocol.workplaces import InSession

BINARY_FILE = Code("BINARY_FILE", Exit.REFUSED, "The file is not UTF-8 or ASCII-like text.")

DEFAULT_READ_BYTES = 256 << 10
MAX_READ_BYTES = 1 << 20
MAX_HASHED_BYTES = 4 << 20

_Line = Annotated[int, Meta(ge=1)]
_Glob = Annotated[str, Meta(max_length=1024)]


class ReadResult(Struct):
    path: str
    content: str
    size_bytes: int
    offset_bytes: int
    eof_reached: bool
    # None at the end of the file.
    next_offset_bytes: int | None
    # Whether `max_bytes` cut what was asked for.
    truncated: bool
    # Of the whole file, if it has at most MAX_HASHED_BYTES.
    sha256: str | None
    # The page as it is on disk, where that is not valid UTF-8 and `content` had to differ.
    exact_bytes: bytes | None = None
    # None for an empty page, and for one read from an offset, since no lines were counted.
    first_line: int | None = None
    last_line: int | None = None
    # The first line that the page lacks, in whole or in part. None at the end of the file, and
    # where reading from that line would give the same page again.
    next_start_line: int | None = None


class Read(Request[ReadResult], tag="files.read"):
    """Read a page of a text file, by line numbers or from a byte offset."""

    read_only: ClassVar[bool] = True

    path: str
    start_line: _Line | None = None
    # 0, like None, means no end.
    end_line: Annotated[int, Meta(ge=0)] | None = None
    offset_bytes: Annotated[int, Meta(ge=0, le=1 << 62)] | None = None
    max_bytes: Annotated[int, Meta(ge=1, le=MAX_READ_BYTES)] = DEFAULT_READ_BYTES
    in_session: InSession = None


class Skipped(Struct):
    path: str
    reason: str


class ListEntry(Struct):
    path: str
    type: Literal["file", "directory", "symlink", "other"]
    size_bytes: int
    mode: str
    modified_at: str
    target: str | None = None


class Listing(Struct):
    """Paths in `entries` and `skipped` are relative to `path`."""

    path: str
    entries: list[ListEntry]
    truncated: bool
    next_cursor: str | None
    skipped: list[Skipped]
    skipped_count: int


class Ls(Request[Listing], tag="files.ls"):
    """List a directory in name order. To go on, pass a reply's `next_cursor` as `cursor`."""

    read_only: ClassVar[bool] = True

    path: str
    depth: Annotated[int, Meta(ge=1, le=5)] = 1
    max_entries: Annotated[int, Meta(ge=1, le=5000)] = 300
    glob: _Glob | None = None
    include_hidden: bool = False
    cursor: str | None = None
    in_session: InSession = None


class Match(Struct):
    path: str
    line: int
    text: str
    before: list[str]
    after: list[str]


class GrepResult(Struct):
    """Paths in `matches` and `skipped` are absolute, ready to be read."""

    path: str
    matches: list[Match]
    truncated: bool
    timed_out: bool
    next_cursor: str | None
    skipped: list[Skipped]
    skipped_count: int
    # Only counted, or in a tree of images they would hide what could not be read.
    binary_count: int

    def exit_code(self) -> int:
        """Return 124 if the search ran out of time. Finding nothing is not a failure."""
        return Exit.TIMEOUT if self.timed_out else Exit.OK


class Grep(Request[GrepResult], tag="files.grep"):
    """Search files for a Python regular expression. To go on, pass `next_cursor` as `cursor`."""

    read_only: ClassVar[bool] = True

    path: str
    pattern: Annotated[str, Meta(max_length=16 << 10)]
    fixed_string: bool = False
    ignore_case: bool = False
    glob: _Glob | None = None
    include_hidden: bool = False
    context_lines: Annotated[int, Meta(ge=0, le=10)] = 0
    max_matches: Annotated[int, Meta(ge=1, le=2000)] = 100
    timeout_seconds: Annotated[float, Meta(gt=0, le=300)] = 30
    cursor: str | None = None
    in_session: InSession = None

    def deadline_seconds(self) -> float:
        return self.timeout_seconds + 30
