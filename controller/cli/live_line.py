"""One line at the foot of a terminal, redrawn in place."""

import os
from typing import TextIO

from node_agent.system.store.text import printable

_CLEAR = "\r\x1b[K"
# A line that wrapped could not be cleared, so the terminal is told to cut it instead.
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class LiveLine:
    """Draws nothing unless `stream` is a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self.is_live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._stream = stream
        self._is_drawn = False

    def draw(self, text: str) -> None:
        if self.is_live:
            one_line = printable(text).replace("\n", " ")
            self._write(f"{_CLEAR}{_NO_WRAP}{one_line}{_WRAP}")
            self._is_drawn = True

    def clear(self) -> None:
        if self._is_drawn:
            self._write(_CLEAR)
            self._is_drawn = False

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
