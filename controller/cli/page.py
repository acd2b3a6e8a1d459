"""A page for standard output."""

import os
import sys

from controller.cli import output
from controller.tables.layout import Page

_PIPE_WIDTH = 400


class TerminalPage(Page):
    """A page of the terminal's size, which is printed in colour where that is wanted."""

    def __init__(self) -> None:
        width, self.height = _screen()
        super().__init__(width)

    def text(self) -> str:
        has_colour = output.uses_colour(sys.stdout)

        def styled(text: str, style: str) -> str:
            return f"\x1b[{style}m{text}\x1b[0m" if style and has_colour else text

        return "\n".join("".join(styled(*cell) for cell in line).rstrip() for line in self.lines)

    def show(self) -> None:
        print(self.text(), flush=True)


def _screen() -> tuple[int, int]:
    try:
        width, height = os.get_terminal_size(sys.stdout.fileno())
    except (OSError, ValueError):
        width = height = 0
    asked = os.environ.get("COLUMNS", "")
    return (int(asked) if asked.isdecimal() else 0) or width or _PIPE_WIDTH, height or 24
