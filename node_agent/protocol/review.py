"""Reading a worker's work: its diff, its transcript and what it has used."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request
from node_agent.protocol.sessions import SessionFailure

MAX_DIFF_BYTES = 16 << 20
MAX_DIFF_FILES = 1000
MAX_PAGE_CHARACTERS = 1 << 20
# Reading a transcript of many gigabytes takes longer than the usual deadline.
_READING_SECONDS = 900

NO_TRANSCRIPT = Code(
    "NO_TRANSCRIPT", Exit.REFUSED, "The worker's agent has kept no record that can be read."
)


class FileChange(Struct):
    """The numbers of lines are None for a binary file."""

    path: str
    added: int | None
    removed: int | None


class Diff(Struct, kw_only=True):
    session: str
    # The commit at which the worker's own work begins.
    base_sha: str
    # A unified diff, or git's diffstat. It may hold any character that the worker wrote.
    text: str
    # The first `MAX_DIFF_FILES` of `files_changed`. A rename counts as two.
    files: list[FileChange]
    files_changed: int
    # `text` was cut.
    truncated: bool = False
    # The worker has not come to rest, so there may be more to come.
    at_work: bool = False
    warnings: list[str] = []


class ReadDiff(Request[Diff], tag="review.diff", kw_only=True):
    """A worker's committed, uncommitted and untracked work, against its base."""

    read_only = True

    session: str
    stat: bool = False
    paths: list[str] = []
    max_bytes: Annotated[int, Meta(ge=1, le=MAX_DIFF_BYTES)] = MAX_DIFF_BYTES

    def deadline_seconds(self) -> float:
        return _READING_SECONDS


class TranscriptEntry(Struct, omit_defaults=True):
    """One step of a conversation. A message is whole; a tool's call and result are shortened."""

    kind: Literal["user", "agent", "tool_call", "tool_result", "error", "notice"]
    text: str
    # ISO 8601, as the agent wrote it.
    at: str | None = None
    tool: str | None = None
    # Pairs a tool's result with its call.
    call_id: str | None = None


class Transcript(Struct, kw_only=True):
    session: str
    entries: list[TranscriptEntry]
    # Give this as `cursor` for the next page. None on the last page.
    next_cursor: str | None = None


class ReadTranscript(Request[Transcript], tag="review.transcript", kw_only=True):
    """One page of a worker's conversation, oldest first; or only its final message."""

    read_only = True

    session: str
    last: bool = False
    cursor: str | None = None
    # The page ends with the entry that reaches this size.
    page_characters: Annotated[int, Meta(ge=1, le=MAX_PAGE_CHARACTERS)] = MAX_PAGE_CHARACTERS

    def deadline_seconds(self) -> float:
        return _READING_SECONDS


class Tokens(Struct):
    """The four counts do not overlap: `input` leaves out what went through the cache."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
        )


class QuotaWindow(Struct):
    """How much of an account's limit was used when the agent last heard from its provider."""

    minutes: int | None
    used_percent: float
    # Epoch seconds.
    resets_at: float | None = None


class WorkerUsage(Struct, kw_only=True):
    """What a worker has used, over all of its resumes. What its agent does not report is None."""

    node: str
    session: str
    job_id: str
    backend: str | None = None
    tokens: Tokens | None = None
    models: list[str] = []
    # The agent's own estimate, in US dollars.
    cost_usd: float | None = None
    quota_windows: list[QuotaWindow] = []
    # Why `tokens` is None or may be too low.
    note: str | None = None


class NodeUsage(Struct):
    workers: list[WorkerUsage]
    failures: list[SessionFailure] = []


class ReadUsage(Request[NodeUsage], tag="review.usage", kw_only=True):
    """The usage of these workers; with none named, of every worker that is not archived."""

    read_only = True

    sessions: list[str] = []

    def deadline_seconds(self) -> float:
        return _READING_SECONDS
