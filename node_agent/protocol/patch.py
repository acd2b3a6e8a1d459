"""Patches, their rollback and their history."""

import os
import time
from typing import BinaryIO, ClassVar, Literal

from msgspec import Struct, field

from node_agent.protocol.errors import TOO_LARGE, USAGE, Code, Exit
from node_agent.protocol.frames import Request

MAX_PATCH_BYTES = 16 << 20
MAX_PATCH_LINES = 500_000
MAX_SECTIONS = 10_000
MAX_HUNKS = 50_000
MAX_FILE_BYTES = 128 << 20
MAX_TOTAL_BYTES = 256 << 20
MAX_PLANNING_SECONDS = 60

# Unicode's White_Space. A bare `strip()` would also take U+001C to U+001F.
WHITESPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)

INVALID = Code("PATCH_INVALID", Exit.REFUSED, "The text is not a well-formed patch.")
NO_MATCH = Code("PATCH_NO_MATCH", Exit.REFUSED, "A hunk's lines are not in the file.")
NOT_STRICT = Code(
    "PATCH_NOT_STRICT",
    Exit.REFUSED,
    "With `strict`, a hunk matched only loosely, or in several places.",
)
UNSAFE_PATH = Code(
    "PATCH_UNSAFE_PATH", Exit.REFUSED, "A path leads out of the workdir, or is otherwise unsafe."
)
BAD_TARGET = Code(
    "PATCH_BAD_TARGET", Exit.REFUSED, "A file is missing, in the way, not text or not writable."
)
FILE_CHANGED = Code("PATCH_FILE_CHANGED", Exit.REFUSED, "A file changed since it was last seen.")
ID_TAKEN = Code("PATCH_ID_TAKEN", Exit.REFUSED, "The id belongs to another patch.")
UNFINISHED = Code(
    "PATCH_UNFINISHED",
    Exit.REFUSED,
    "An interrupted patch has yet to be rolled back in one of the files.",
)
NO_SPACE = Code("PATCH_NO_SPACE", Exit.REFUSED, "The patch would leave too little disk free.")
NO_BACKUP = Code(
    "PATCH_NO_BACKUP", Exit.REFUSED, "The backup is unknown, pruned, damaged or another host's."
)
RESTORED = Code(
    "PATCH_RESTORED", Exit.REFUSED, "Writing failed part-way, and every file was restored."
)
PARTIAL = Code(
    "PATCH_PARTIAL",
    Exit.UNCERTAIN,
    "Writing failed part-way, and some files could not be restored.",
)
IN_PROGRESS = Code(
    "PATCH_IN_PROGRESS", Exit.UNCERTAIN, "A patch or rollback with the same id is still running."
)

PatchState = Literal[
    "clean", "conflict", "applied", "already_applied", "unchanged", "restored", "partial"
]
RollbackState = Literal["rolled_back", "already_rolled_back", "conflict", "partial"]
# `prepared` lasts from before the first write of a patch, or of a rollback, until after the last.
JournalState = Literal["prepared", "committed", "restored", "rolled_back"]
FileState = Literal["old", "new", "other", "unknown"]


class HunkMatch(Struct):
    """Where a hunk landed. Hunks and lines count from 1; levels run from 1 (exact) to 4."""

    hunk: int
    line: int
    level: int
    also_matches_lines: list[int]


class FileResult(Struct):
    """One section of a patch. Paths are relative to the workdir, with links resolved."""

    path: str
    action: Literal["add", "update", "move", "delete"]
    added: int = 0
    removed: int = 0
    move_to: str | None = None
    sha256_before: str | None = None
    sha256_after: str | None = None
    matches: list[HunkMatch] = []
    # What the file holds now; given when the outcome is `partial`.
    state: FileState | None = None


class Passage(Struct):
    line: int
    lines: list[str]
    similarity: float


class Problem(Struct):
    code: str
    message: str
    hint: str = ""


class Conflict(Problem, kw_only=True):
    path: str
    patch_line: int | None = None
    hunk: int | None = None
    expected: list[str] = []
    closest: Passage | None = None
    seems_applied: bool = False


class Outcome(Struct, kw_only=True):
    patch_id: str
    workdir: str
    files: list[FileResult] = []
    conflicts: list[Conflict] = []
    warnings: list[str] = []
    # Where bytes that were about to be overwritten have been saved.
    saved: list[str] = []
    error: Problem | None = None

    def exit_code(self) -> int:
        if self.error is None:
            return Exit.OK
        return PARTIAL.exit_code if self.error.code == PARTIAL.name else Exit.REFUSED


class PatchResult(Outcome, kw_only=True):
    state: PatchState
    diff: str | None = None
    diff_truncated: bool = False


class RollbackResult(Outcome, kw_only=True):
    state: RollbackState


class HistoryEntry(Struct):
    patch_id: str
    state: JournalState
    workdir: str
    host: str
    updated_at_epoch: float
    file_count: int
    has_backup: bool


class History(Struct):
    patches: list[HistoryEntry]
    # How many older ones a larger `limit` would show.
    omitted: int = 0


class Patch(Request[PatchResult], tag="patch.patch"):
    """Apply a patch in Codex's apply_patch format to a directory, whole or not at all."""

    workdir: str
    patch: str
    expected_sha256: dict[str, str | None] = field(default_factory=dict)
    dry_run: bool = False
    strict: bool = False
    patch_id: str | None = None
    # Hashes from the client's earlier reads, by real path. Only patched files must match them.
    known_sha256: dict[str, str] = field(default_factory=dict)
    # This is a retry after a lost reply: report the first try's result, or apply it if it has none.
    settling: bool = False

    @property
    def read_only(self) -> bool:  # type: ignore[override]
        return self.dry_run

    def deadline_seconds(self) -> float:
        return 600


class Rollback(Request[RollbackResult], tag="patch.rollback"):
    """Put back the files of a patch as they were before it."""

    patch_id: str
    force: bool = False

    def deadline_seconds(self) -> float:
        return 600


class PatchHistory(Request[History], tag="patch.history"):
    """List patches, newest first; or look one up, waiting for it if it is in progress."""

    read_only: ClassVar[bool] = True

    patch_id: str | None = None
    limit: int = 20

    def deadline_seconds(self) -> float:
        return 600


def _check_size(size: int) -> None:
    if size > MAX_PATCH_BYTES:
        raise TOO_LARGE(
            f"the patch is larger than {MAX_PATCH_BYTES >> 20} MiB",
            "Split it, or copy large files with `push`.",
        )


def read_patch(file: BinaryIO) -> str:
    data = file.read(MAX_PATCH_BYTES + 1)
    _check_size(len(data))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise INVALID(f"patch line {line} is not UTF-8", "Save the patch as UTF-8.") from error


def parse_expectation(typed: str) -> tuple[str, str | None]:
    """Parse one `--expect` into an item of `expected_sha256`."""
    path, _, digest = typed.rpartition("=")
    if not path:
        raise USAGE(f"--expect {typed[:200]!r} is not PATH=SHA256 or PATH=absent")
    return path, None if digest in ("absent", "null") else digest


def check_patch_text(text: str) -> None:
    try:
        _check_size(len(text) if text.isascii() else len(text.encode()))
    except UnicodeEncodeError as error:
        raise INVALID(f"the patch is not valid Unicode: {error}") from error


def check_patch_id(patch_id: str) -> None:
    plain = patch_id.isascii() and all(c.isalnum() or c in "._-" for c in patch_id[:128])
    if not (plain and patch_id[:1].isalnum() and len(patch_id) <= 128):
        raise USAGE(
            f"{patch_id[:140]!r} is not a patch id",
            "Use up to 128 letters, digits, dots, hyphens and underscores, "
            "starting with a letter or a digit.",
        )


def new_patch_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(4).hex()}"
