"""Parsing the text of a patch into its sections."""

from typing import Literal

from msgspec import Struct

from node_agent.protocol.errors import TOO_LARGE, OrcaError
from node_agent.protocol.patch import (
    INVALID,
    MAX_HUNKS,
    MAX_PATCH_LINES,
    MAX_SECTIONS,
    WHITESPACE,
    check_patch_text,
)

Action = Literal["add", "update", "delete"]

_BEGIN = "*** Begin Patch"
_END = "*** End Patch"
_END_OF_FILE = "*** End of File"
_ENVIRONMENT = "*** Environment ID:"
_MOVE = "*** Move to: "
_HEADERS: dict[str, Action] = {
    "*** Add File: ": "add",
    "*** Update File: ": "update",
    "*** Delete File: ": "delete",
}
_HEREDOCS = ("<<EOF\n", "<<'EOF'\n", '<<"EOF"\n')
_HEADER_HINT = "A section starts with '*** Add File: ', '*** Update File: ' or '*** Delete File: '."


class Hunk(Struct):
    patch_line: int
    anchor: bytes | None = None
    old: list[bytes] = []
    new: list[bytes] = []
    # Each context line's position in `old` and in `new`.
    context: list[tuple[int, int]] = []
    at_end: bool = False


class Section(Struct):
    action: Action
    path: str
    patch_line: int
    move_to: str | None = None
    hunks: list[Hunk] = []
    # The lines of an added file.
    lines: list[bytes] = []


def parse(text: str) -> list[Section]:
    check_patch_text(text)
    _check_count(text.count("\n"), MAX_PATCH_LINES, "lines")
    lines = _unwrap(text)
    parser = _Parser()
    for number, line in enumerate(lines[1:-1], start=2):
        parser.take(number, line)
    parser.close_section(len(lines))
    if not parser.sections:
        raise INVALID("the patch has no sections", _HEADER_HINT)
    return parser.sections


def _check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise TOO_LARGE(f"the patch has more than {limit:,} {things}", "Split it.")


def _unwrap(text: str) -> list[str]:
    """Return the lines from the begin marker to the end marker."""
    # Codex drops one CR from before each LF, looks for a heredoc, and then drops another.
    text = text.strip(WHITESPACE).replace("\r\n", "\n")
    lines = text.replace("\r\n", "\n").split("\n")
    if len(lines) >= 4 and text.startswith(_HEREDOCS) and text.endswith("EOF"):
        lines = lines[1:-1]
    if not text:
        raise INVALID("the patch is empty")
    if lines[0].strip(WHITESPACE) != _BEGIN:
        if lines[0].startswith(f"{_BEGIN}\r"):
            raise INVALID("the patch's lines end in CR alone", "Save it with LF or CRLF.")
        raise INVALID(
            f"the first line must be '{_BEGIN}', not {lines[0][:80]!r}",
            "The format is that of Codex's apply_patch, not a unified diff.",
        )
    if lines[-1].strip(WHITESPACE) != _END:
        raise INVALID(f"the last line must be '{_END}', not {lines[-1][:80]!r}")
    return lines


def _invalid(number: int, reason: str, hint: str = "") -> OrcaError:
    return INVALID(f"patch line {number}: {reason}", hint, patch_line=number)


class _Parser:
    def __init__(self) -> None:
        self.sections: list[Section] = []
        self._open: Section | None = None
        self._ended = False
        self._has_environment = False
        self._hunk_count = 0

    def take(self, number: int, line: str) -> None:
        section = self._open
        updating = section is not None and section.action == "update"
        # In an update, an indented marker is a context line.
        marker = line.rstrip(WHITESPACE) if updating else line.strip(WHITESPACE)
        if self._ended:
            if marker:
                raise _invalid(number, f"there is text after '{_END}'")
        elif marker.startswith("***") and self._take_marker(number, marker):
            return
        elif section and updating:
            self._take_update_line(section, number, line, marker)
        elif section and section.action == "add" and line.startswith("+"):
            section.lines.append(line[1:].encode())
        else:
            hint = f"{_HEADER_HINT} Each line of an added file starts with '+'."
            raise _invalid(number, f"{line[:80]!r} is not a section header", hint)

    def close_section(self, number: int) -> None:
        section, self._open = self._open, None
        if section and section.action == "update":
            if not section.hunks:
                raise _invalid(
                    section.patch_line,
                    f"the update of {section.path[:200]!r} has no hunks",
                    "To move a file unchanged, give one of its lines as context.",
                )
            _require_lines(section.hunks[-1], number)

    def _take_marker(self, number: int, marker: str) -> bool:
        if marker == _END:
            self.close_section(number)
            self._ended = True
            return True
        if marker.startswith(_ENVIRONMENT) and not self.sections:
            if self._has_environment or marker == _ENVIRONMENT:
                raise _invalid(number, "the environment ID is blank or repeated")
            self._has_environment = True
            return True
        for header, action in _HEADERS.items():
            if marker.startswith(header):
                self.close_section(number)
                self._open = Section(action, marker[len(header) :], number)
                self.sections.append(self._open)
                _check_count(len(self.sections), MAX_SECTIONS, "sections")
                return True
        return False

    def _take_update_line(self, section: Section, number: int, line: str, marker: str) -> None:
        hunk = section.hunks[-1] if section.hunks else None
        if marker == "@@" or marker.startswith("@@ "):
            if hunk:
                _require_lines(hunk, number)
            self._open_hunk(section, number).anchor = marker[3:].encode() or None
        elif hunk and hunk.at_end:
            if marker:
                raise _invalid(number, f"only '@@' or a header can follow '{_END_OF_FILE}'")
        elif marker.startswith(_MOVE) and not hunk and section.move_to is None:
            section.move_to = marker[len(_MOVE) :]
        elif marker == _END_OF_FILE:
            if hunk:
                _require_lines(hunk, number)
                hunk.at_end = True
        elif line[:1] in ("", " ", "-", "+"):
            _add_line(hunk or self._open_hunk(section, number), line)
        else:
            hint = "Each line of a hunk starts with ' ' (context), '-' or '+'."
            raise _invalid(number, f"{line[:80]!r} cannot stand in an update", hint)

    def _open_hunk(self, section: Section, number: int) -> Hunk:
        self._hunk_count += 1
        _check_count(self._hunk_count, MAX_HUNKS, "hunks")
        section.hunks.append(Hunk(number))
        return section.hunks[-1]


def _require_lines(hunk: Hunk, number: int) -> None:
    if not hunk.old and not hunk.new:
        raise _invalid(number, f"the hunk opened at line {hunk.patch_line} has no lines")


def _add_line(hunk: Hunk, line: str) -> None:
    kind, text = line[:1], line[1:].encode()
    if kind in ("", " "):
        hunk.context.append((len(hunk.old), len(hunk.new)))
    if kind != "+":
        hunk.old.append(text)
    if kind != "-":
        hunk.new.append(text)
