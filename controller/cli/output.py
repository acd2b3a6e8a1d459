"""Printing. Results go to stdout; progress, next steps and failures go to stderr.

Whatever a node sends may hold escape sequences, so all text is made safe for a terminal here.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

import msgspec

from node_agent.protocol.errors import OrcaError
from node_agent.system.store.text import printable

_DIM, _RED = "2", "1;31"


class OutputError(Exception):
    """A result could not be written. Unlike an OSError, it says nothing about the work itself."""


def json(value: object) -> None:
    """One object (anything msgspec can encode): indented for a terminal, else on one line."""
    encoded = msgspec.json.encode(value)
    if sys.stdout.isatty():
        # JSON escapes C0 controls, but a terminal also obeys C1.
        encoded = msgspec.json.format(encoded)
        for code in range(0x80, 0xA0):
            encoded = encoded.replace(chr(code).encode(), b"\\u%04x" % code)
    raw(encoded + b"\n")


def text(lines: str) -> None:
    """A result for people, followed by a newline."""
    with _writing_result():
        print(printable(lines), flush=True)


def raw(data: bytes, *, stderr: bool = False) -> None:
    """Bytes exactly as they are: a file's content, a command's output."""
    stream = sys.stderr if stderr else sys.stdout
    with _writing_result():
        stream.buffer.write(data)
        stream.buffer.flush()


def note(line: str) -> None:
    """Progress or a warning."""
    _to_stderr(printable(line))


def aside(line: str) -> None:
    """A note that should not draw the eye."""
    _to_stderr(_styled(printable(line), _DIM))


def uses_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def failure(error: OrcaError, *, as_json: bool = False) -> None:
    """Say what went wrong on stderr, and with `as_json` on stdout too."""
    from node_agent.system import failures

    prefix, _, rest = failures.as_text(error).partition(":")
    _to_stderr(f"{_styled(prefix, _RED)}:{rest}")
    if as_json:
        with suppress(OutputError, BrokenPipeError):  # The failure keeps its own exit code.
            json({"error": failures.as_fields(error)})


def flush() -> None:
    with _writing_result():
        sys.stdout.flush()


@contextmanager
def _writing_result() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(error.strerror) from error


def _to_stderr(line: str) -> None:
    with suppress(OSError):  # A note that nobody can read must not interrupt the work.
        print(line, file=sys.stderr, flush=True)


def _styled(words: str, style: str) -> str:
    return f"\x1b[{style}m{words}\x1b[0m" if uses_colour(sys.stderr) else words
