"""The search itself, file by file and a block at a time."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import compress, count

from msgspec import Struct

from node_agent.files import binary, selection
from node_agent.protocol.errors import USAGE
from node_agent.protocol.files import Grep, Match
from node_agent.system.store.regular import open_regular
from node_agent.system.store.text import path_as_text
from node_agent.system.store.walk import walk

SKIPPED_DIRECTORIES = frozenset(
    {".git", ".hg", ".svn", ".venv", "venv", ".tox", "site-packages", "node_modules", "__pycache__"}
)
MAX_LINE_CHARACTERS = 500

_BLOCK_BYTES = 256 << 10
# A longer line is searched in pieces.
_MAX_LINE_BYTES = 8 << 20


class Reached(Struct, tag=True):
    """Everything before this place has been reported."""

    path: bytes
    line: int


class Found(Struct, tag=True):
    match: Match


class Unreadable(Struct, tag=True):
    path: bytes
    reason: str
    is_binary: bool = False


Step = Reached | Found | Unreadable


class Search:
    def __init__(self, root: str, request: Grep) -> None:
        self._root = root
        self._request = request
        self._start_path, self._start_line = selection.parse_cursor(request.cursor)
        self._matches_glob = selection.glob_matcher(request.glob)
        source = re.escape(request.pattern) if request.fixed_string else request.pattern
        # Python would silently read a POSIX class as a set of its letters.
        if posix_class := re.search(r"\[:[a-z]{4,6}:\]", source):
            raise USAGE(
                f"Python's regular expressions have no {posix_class[0]}",
                r"Use \d, \s, \w or a range such as [a-z].",
            )
        try:
            self._pattern = re.compile(source, re.IGNORECASE if request.ignore_case else 0)
        except (re.error, RecursionError, OverflowError) as error:
            raise USAGE(
                f"the pattern is not a valid regular expression: {error}",
                "Escape it, or search for it as a fixed string.",
            ) from error
        # Searching a whole block can rule out its lines only for plain text, which has no anchors.
        self._is_plain = request.fixed_string or not re.search(r"[][\\.^$*+?{}()]", source)

    def run(self, report: Callable[[Step], object]) -> None:
        for relative, path in self._files(report):
            first_line = self._start_line if relative == self._start_path else 0
            report(Reached(os.fsencode(relative), first_line))
            try:
                with open(open_regular(path), "rb") as file:
                    compressed = path.endswith(".gz")
                    readable = gzip.GzipFile(fileobj=file) if compressed else file
                    for step in self._search_file(readable, relative, path, first_line):
                        report(step)
            except (OSError, EOFError, zlib.error) as error:
                report(_unreadable(path, error))

    def _files(self, report: Callable[[Step], object]) -> Iterator[tuple[str, str]]:
        if not os.path.isdir(self._root):
            yield "", self._root
            return
        for relative, entry in walk(
            self._root,
            keep=self._is_searched,
            on_error=lambda path, error: report(_unreadable(f"{self._root}/{path}", error)),
            start=self._start_path,
        ):
            if entry.is_file(follow_symlinks=False) and self._matches_glob(relative):
                yield relative, entry.path

    def _is_searched(self, _: str, entry: os.DirEntry[str]) -> bool:
        if entry.name in SKIPPED_DIRECTORIES and entry.is_dir():
            return False
        return self._request.include_hidden or not entry.name.startswith(".")

    def _search_file(
        self, file: io.BufferedIOBase, relative: str, path: str, first_line: int
    ) -> Iterator[Step]:
        block = file.read(_BLOCK_BYTES)
        if reason := binary.why_not_text(block or b""):
            yield Unreadable(os.fsencode(path), reason, is_binary=True)
            return
        context = self._request.context_lines
        number = 1
        before: list[str] = []
        # Matches whose lines of context have not all been read yet.
        waiting: list[Match] = []
        while block:
            if not block.endswith(b"\n"):
                block += file.readline(_MAX_LINE_BYTES)
            text = block.decode("utf-8-sig" if number == 1 else "utf-8", errors="replace")
            next_number = number + block.count(b"\n")
            worth_searching = next_number >= first_line and self._may_match(text)
            lines = _split(text) if worth_searching or context else []
            for match in waiting:
                match.after += map(_shorten, lines[: context - len(match.after)])
            hits = compress(count(), map(self._pattern.search, lines)) if worth_searching else ()
            for index in hits:
                if number + index >= first_line:
                    waiting.append(self._match(path, number, index, before, lines))
                    first_line = number + index + 1
                yield from _complete(waiting, context)
            yield from _complete(waiting, context)
            before = (before + lines[-context:])[-context:] if context else []
            number = next_number
            if (block := file.read(_BLOCK_BYTES)) and not waiting:
                yield Reached(os.fsencode(relative), max(number, first_line))
        yield from map(Found, waiting)

    def _may_match(self, text: str) -> bool:
        return not self._is_plain or bool(self._pattern.search(text))

    def _match(
        self, path: str, number: int, index: int, before: list[str], lines: list[str]
    ) -> Match:
        context = self._request.context_lines
        earlier = before + lines[max(index - context, 0) : index]
        found = self._pattern.search(lines[index])
        return Match(
            path=path_as_text(path),
            line=number + index,
            text=_shorten(lines[index], found.start() if found else 0),
            before=[_shorten(line) for line in earlier[-context:]],
            after=[_shorten(line) for line in lines[index + 1 : index + 1 + context]],
        )


def _split(text: str) -> list[str]:
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n")


def _complete(waiting: list[Match], context: int) -> Iterator[Found]:
    while waiting and len(waiting[0].after) == context:
        yield Found(waiting.pop(0))


def _shorten(line: str, keep_position: int = 0) -> str:
    if len(line) <= MAX_LINE_CHARACTERS:
        return line
    start = max(keep_position - MAX_LINE_CHARACTERS // 2, 0)
    end = start + MAX_LINE_CHARACTERS
    return ("[…]" if start else "") + line[start:end] + ("[…]" if end < len(line) else "")


def _unreadable(path: str, error: Exception) -> Unreadable:
    return Unreadable(os.fsencode(path), getattr(error, "strerror", None) or str(error))
