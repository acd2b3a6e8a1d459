"""Text from a job or a file, made safe for a terminal."""

import os
import re

# Patterns are left to `re`'s cache: most commands never need them, and compiling costs start-up.
_ESCAPE = (
    r"\x1b(?:"
    r"\[[0-?]*[ -/]*(?:[@-~]|$)"  # Colours, cursor moves, modes.
    r"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # Titles, links, the clipboard, images.
    r"|[ -/]*[0-~]"  # Character sets, saving the cursor.
    r")"
)
# Full-screen programs skip over cells where others print spaces.
_CURSOR_RIGHT = r"\x1b\[\d*[CG]"
# C0 but for tab and newline, C1, the marks that reorder a line, and what UTF-8 cannot encode.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """`text` without escape sequences, or control characters other than newline and tab."""
    if text.isprintable():
        return text
    return re.sub(_CONTROL, "", _strip_escapes(text))


def with_controls_shown(text: str) -> str:
    r"""Return `text` with each control character spelt out, as in `\x1b`. CRLF endings stay."""
    return re.sub(rf"(?!\r\n){_CONTROL}", lambda found: ascii(found[0])[1:-1], text)


def as_displayed(line: str) -> str:
    """What a terminal would show of one line that holds no carriage return."""
    if line.isprintable():
        return line.rstrip()
    shown = ""
    for part in re.split("(\b+)", _strip_escapes(line)):
        shown = shown[: -len(part)] if part.startswith("\b") else shown + part
    return printable(shown).rstrip().removeprefix("\ufeff")


def _strip_escapes(text: str) -> str:
    if "\x1b" not in text:
        return text
    return re.sub(_ESCAPE, "", re.sub(_CURSOR_RIGHT, _space_unless_at_start, text))


def _space_unless_at_start(move: re.Match[str]) -> str:
    return " " if move.start() else ""


def path_as_text(path: str | bytes) -> str:
    """A file name need not be UTF-8, but a message must be."""
    return os.fsencode(path).decode(errors="backslashreplace")


def some_of(names: list[str], shown: int = 3) -> str:
    """Name the first few of a list and count the rest, for a message."""
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return printable(path_as_text(", ".join(names[:shown]))) + rest
