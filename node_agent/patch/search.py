"""Finding whole lines in a file, at the format's four levels of looseness."""

from collections.abc import Iterator
from itertools import islice

from node_agent.patch import bounds
from node_agent.patch.lines import Lines
from node_agent.protocol.patch import WHITESPACE

EXACT, RIGHT_TRIMMED, TRIMMED, FOLDED = 1, 2, 3, 4

_FOLDS = {
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    "'": "\u2018\u2019\u201a\u201b",
    '"': "\u201c\u201d\u201e\u201f",
    " ": "\xa0\u202f\u205f\u3000" + "".join(map(chr, range(0x2002, 0x200B))),
}
# Each pass of `bounds` costs about as much as this many searches that have no bound.
_SEARCHES_WORTH_SPLITTING = 60
_SEARCHES_WORTH_SAMPLING = 8
_BYTES_WORTH_SAMPLING = 1 << 20
# Explaining one hunk that matches nowhere takes this many, and ends the patch.
_SEARCHES_OF_A_MISS = 4


def normalise(lines: list[bytes], level: int) -> list[bytes]:
    if level == EXACT:
        return lines
    if all(map(bytes.isascii, lines)):
        return _trim_ascii(lines, level)
    trim = str.rstrip if level == RIGHT_TRIMMED else str.strip
    text = "\n".join([trim(line.decode(), WHITESPACE) for line in lines])
    if level == FOLDED:
        for plain, characters in _FOLDS.items():
            for character in characters:
                text = text.replace(character, plain)
    return text.encode().split(b"\n")


def _trim_ascii(lines: list[bytes], level: int) -> list[bytes]:
    return list(map(bytes.rstrip if level == RIGHT_TRIMMED else bytes.strip, lines))


class View:
    """A file as one level sees it, each line ending in LF: finding lines is one `bytes.find`."""

    def __init__(self, source: Lines, level: int, patterns: list[list[bytes]]) -> None:
        self.lines = source if level == EXACT and _is_plain(source) else _rewrite(source, level)
        self._level = level
        self._patterns = patterns
        self._searches_until_bounds = _SEARCHES_OF_A_MISS if level == FOLDED else 0
        self._line_bounds: dict[bytes, int] = {}
        self._needle_bounds: dict[bytes, int] = {}

    def find(self, pattern: list[bytes], first: int) -> Iterator[int]:
        """Yield every line, from `first` on, where `pattern` starts."""
        if self._searches_until_bounds == 0:
            self._learn_bounds()
        self._searches_until_bounds -= 1
        pattern = normalise(pattern, self._level)
        data, needle = self.lines.data, _needle(pattern)
        last = self._needle_bounds.get(needle, len(data))
        last = min(self._line_bounds.get(line, last) for line in pattern)
        if first == 0 and data.startswith(needle[1:]):
            yield 0
        position = max(self.lines.offset_of(first) - 1, 0)
        while position := data.find(needle, position, last + len(needle)) + 1:
            yield self.lines.number_at(position)

    def _learn_bounds(self) -> None:
        patterns = [normalise(pattern, self._level) for pattern in self._patterns]
        if len(patterns) > _SEARCHES_WORTH_SPLITTING:
            wanted = {line for pattern in patterns for line in pattern}
            self._line_bounds = bounds.last_lines(self.lines, wanted)
        elif len(self.lines.data) >= _BYTES_WORTH_SAMPLING:
            long_ones = list(filter(bounds.can_be_sampled, map(_needle, patterns)))
            if len(long_ones) > _SEARCHES_WORTH_SAMPLING:
                self._needle_bounds = bounds.last_needles(self.lines.data, long_ones)


def _needle(pattern: list[bytes]) -> bytes:
    return b"\n".join([b"", *pattern, b""])


def _is_plain(source: Lines) -> bool:
    return source.is_terminated and not source.has_cr and source.offset_of(0) == 0


def _rewrite(source: Lines, level: int) -> Lines:
    def change(block: bytes) -> bytes:
        # One look at the whole block is far cheaper than one at each line.
        trim = _trim_ascii if level != EXACT and block.isascii() else normalise
        return b"\n".join(trim(block.splitlines(), level)) + b"\n"

    return source.rewritten(change)


class Searcher:
    """Searches one file. `patterns` announces what will be asked, so that it can prepare."""

    def __init__(self, source: Lines, patterns: list[list[bytes]]) -> None:
        self.source = source
        self._patterns = patterns
        self._views: dict[int, View] = {}

    def view(self, level: int) -> View:
        if level not in self._views:
            self._views[level] = View(self.source, level, self._patterns)
        return self._views[level]

    def find(self, pattern: list[bytes], first: int, most: int = 1) -> tuple[int, list[int]]:
        """Return the strictest level at which `pattern` matches, and up to `most` of its lines."""
        if found := self.find_at(EXACT, pattern, first, most):
            return EXACT, found
        # Whatever matches at any level matches at the loosest, so a miss needs only that view.
        if loosest := self.find_at(FOLDED, pattern, first, most):
            for level in (RIGHT_TRIMMED, TRIMMED):
                if found := self.find_at(level, pattern, first, most):
                    return level, found
        return FOLDED, loosest

    def find_at(self, level: int, pattern: list[bytes], first: int, most: int = 1) -> list[int]:
        return list(islice(self.view(level).find(pattern, first), most))
