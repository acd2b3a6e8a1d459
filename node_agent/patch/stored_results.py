"""Each file's result as the journal stores it.

These types mirror the reply's, but are kept apart so that a change to the reply cannot change a
file that other releases read.
"""

from typing import Literal

import msgspec

from node_agent.protocol.patch import FileResult


class StoredMatch(msgspec.Struct):
    hunk: int
    line: int
    level: int
    also_matches_lines: list[int]


class StoredResult(msgspec.Struct):
    path: str
    action: Literal["add", "update", "move", "delete"]
    added: int = 0
    removed: int = 0
    move_to: str | None = None
    sha256_before: str | None = None
    sha256_after: str | None = None
    matches: list[StoredMatch] = []
    state: Literal["old", "new", "other", "unknown"] | None = None


def from_reply(results: list[FileResult]) -> list[StoredResult]:
    return msgspec.convert(results, list[StoredResult], from_attributes=True)


def to_reply(results: list[StoredResult]) -> list[FileResult]:
    return msgspec.convert(results, list[FileResult], from_attributes=True)
