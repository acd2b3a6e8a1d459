"""Applying the hunks of one section to a file's bytes, in memory."""

import time
from codecs import BOM_UTF8

from msgspec import Struct
from msgspec.structs import replace

from node_agent.patch.conflicts import ConflictError
from node_agent.patch.content import Splice
from node_agent.patch.lines import TERMINATOR, Lines
from node_agent.patch.parse import Hunk, Section
from node_agent.patch.search import EXACT, FOLDED, RIGHT_TRIMMED, TRIMMED, Searcher, normalise
from node_agent.protocol.errors import TOO_LARGE
from node_agent.protocol.patch import MAX_PLANNING_SECONDS, NOT_STRICT, HunkMatch

_MAX_OTHER_MATCHES = 5
_IGNORED = {
    RIGHT_TRIMMED: "trailing whitespace",
    TRIMMED: "leading and trailing whitespace",
    FOLDED: "typographic dashes, quotes and spaces",
}


class Edit(Struct):
    splices: list[Splice] = []
    matches: list[HunkMatch] = []
    warnings: list[str] = []
    added: int = 0
    removed: int = 0


def edit(data: bytes, section: Section, *, strict: bool, deadline: float) -> Edit:
    """Work out the splices, in ascending order, that the section makes to the UTF-8 `data`."""
    editor = _Editor(data, section, strict)
    for number, hunk in enumerate(editor.hunks, start=1):
        if time.monotonic() > deadline:
            raise TOO_LARGE(
                f"matching the patch took more than {MAX_PLANNING_SECONDS} s", "Split it."
            )
        editor.apply(number, hunk)
    return editor.finish()


class _Editor:
    def __init__(self, data: bytes, section: Section, strict: bool) -> None:
        self._path = section.path
        self._strict = strict
        self._bom = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
        self._lines = Lines(data, len(self._bom))
        terminator = TERMINATOR.search(data)
        self._newline = terminator.group() if terminator else b"\n"
        self.hunks = [self._without_bom(section.hunks[0]), *section.hunks[1:]]
        anchors = [[hunk.anchor] for hunk in self.hunks if hunk.anchor is not None]
        self._searcher = Searcher(self._lines, [hunk.old for hunk in self.hunks] + anchors)
        self._cursor = 0
        # Each is the first line replaced, the line after the last, and what takes their place.
        self._replacements: list[tuple[int, int, list[bytes]]] = []
        self._edit = Edit()

    def apply(self, number: int, hunk: Hunk) -> None:
        anchor_level = self._pass_anchor(number, hunk)
        if hunk.old:
            matched, level, found = self._locate(number, hunk)
            self._cursor = found[0] + len(matched.old)
        else:
            matched, level, found = hunk, EXACT, [self._lines.count]
        self._replace_between_context(matched, found[0])
        line, *others = (position + 1 for position in found)
        self._record(hunk, HunkMatch(number, line, max(level, anchor_level), others))

    def finish(self) -> Edit:
        lines, result = self._lines, self._edit
        self._replacements.sort(key=lambda replacement: replacement[0])
        last_line_stays = not any(a < b == lines.count for a, b, _ in self._replacements)
        appended = []
        for first, after, new in self._replacements:
            text = b"".join(line + self._newline for line in new)
            if first == 0:
                text = text.removeprefix(self._bom)
            if first == lines.count:
                appended.append(text)
            else:
                result.splices.append(Splice(lines.offset_of(first), lines.offset_of(after), text))
            result.added += len(new)
            result.removed += after - first
        if last_line_stays and not lines.is_terminated:
            appended.insert(0, self._newline)
        if appended:
            result.splices.append(Splice(len(lines.data), len(lines.data), b"".join(appended)))
        return result

    def _without_bom(self, hunk: Hunk) -> Hunk:
        """Remove the BOM from the hunk's first line, since a patch may quote line 1 either way."""
        quoted = _quoted_lines(hunk)[:1]
        if not (self._bom and quoted and quoted[0].startswith(self._bom)):
            return hunk
        bare = quoted[0].removeprefix(self._bom)
        if normalise([bare], FOLDED) != normalise(self._lines.take(0, 1), FOLDED):
            return hunk
        if hunk.anchor is not None:
            return replace(hunk, anchor=bare)
        return replace(hunk, old=[bare, *hunk.old[1:]])

    def _pass_anchor(self, number: int, hunk: Hunk) -> int:
        if hunk.anchor is None:
            return EXACT
        level, found = self._searcher.find([hunk.anchor], self._cursor)
        if not found:
            raise self._explain_miss(number, hunk, of_anchor=True)
        self._cursor = found[0] + 1
        return level

    def _locate(self, number: int, hunk: Hunk) -> tuple[Hunk, int, list[int]]:
        """Find a hunk.

        Return it as it matched, the match level, and the lines where it can start.
        """
        level, found = self._search(hunk)
        if not found and hunk.old[-1] == b"":
            hunk = _without_last_blank(hunk)
            level, found = self._search(hunk) if hunk.old else (EXACT, [self._cursor])
        if not found:
            raise self._explain_miss(number, hunk, of_anchor=False)
        if hunk.anchor is not None and found[0] == self._cursor and len(found) > 1:
            # Directly above the match, an anchor tells it from the others as context would.
            repeats = self._searcher.find_at(
                level, _quoted_lines(hunk), self._cursor, _MAX_OTHER_MATCHES
            )
            found[1:] = [line + 1 for line in repeats]
        return hunk, level, found

    def _search(self, hunk: Hunk) -> tuple[int, list[int]]:
        first = self._cursor
        if hunk.at_end:
            first = max(first, self._lines.count - len(hunk.old))
        return self._searcher.find(hunk.old, first, 1 + _MAX_OTHER_MATCHES)

    def _replace_between_context(self, hunk: Hunk, line: int) -> None:
        old_from = new_from = 0
        for old_to, new_to in [*hunk.context, (len(hunk.old), len(hunk.new))]:
            if old_from < old_to or new_from < new_to:
                new = hunk.new[new_from:new_to]
                self._replacements.append((line + old_from, line + old_to, new))
            old_from, new_from = old_to + 1, new_to + 1

    def _record(self, hunk: Hunk, match: HunkMatch) -> None:
        self._edit.matches.append(match)
        warnings = _match_warnings(hunk, match)
        if not warnings:
            return
        reason = f"hunk {match.hunk} (patch line {hunk.patch_line}) {' and '.join(warnings)}"
        if self._strict:
            hint = "Quote the file exactly, with enough context to match in one place."
            error = ConflictError(NOT_STRICT, self._path, reason, hint)
            error.conflict.hunk, error.conflict.patch_line = match.hunk, hunk.patch_line
            raise error
        self._edit.warnings.append(f"{self._path}: {reason}")

    def _explain_miss(self, number: int, hunk: Hunk, *, of_anchor: bool) -> ConflictError:
        from node_agent.patch.closest import explain_miss  # difflib is slow to load.

        return explain_miss(self._searcher, self._path, number, hunk, self._cursor, of_anchor)


def _quoted_lines(hunk: Hunk) -> list[bytes]:
    return hunk.old if hunk.anchor is None else [hunk.anchor, *hunk.old]


def _without_last_blank(hunk: Hunk) -> Hunk:
    old = hunk.old[:-1]
    new = hunk.new[:-1] if hunk.new[-1:] == [b""] else hunk.new
    context = [(i, j) for i, j in hunk.context if i < len(old) and j < len(new)]
    return replace(hunk, old=old, new=new, context=context)


def _match_warnings(hunk: Hunk, match: HunkMatch) -> list[str]:
    warnings = []
    if match.level != EXACT:
        warnings.append(f"matches line {match.line} only when ignoring {_IGNORED[match.level]}")
    if others := match.also_matches_lines:
        more = " and perhaps more" if len(others) == _MAX_OTHER_MATCHES else ""
        listed = ", ".join(map(str, others))
        warnings.append(f"is ambiguous: besides line {match.line} it matches at {listed}{more}")
    if hunk.anchor is not None and not hunk.old:
        warnings.append(
            "has no context lines, so it lands at the end of the file, not at its anchor"
        )
    return warnings
