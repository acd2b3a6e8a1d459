"""Turns the cells of a `Page` into what Textual draws.

A node's text reaches the screen only through here. A page strips its escape codes, and it is then
handed over as literal text, so nothing is ever parsed as markup.
"""

from collections.abc import Sequence
from functools import cache

from rich.segment import Segment
from rich.style import Style
from textual.content import Content
from textual.strip import Strip

from controller.tables.layout import PLAIN, Cell, Page

REVERSE, MAGENTA, BLUE = "7", "35", "34"

_NAMES = {
    "1": "bold",
    "2": "dim",
    "7": "reverse",
    "31": "red",
    "32": "green",
    "33": "yellow",
    "34": "blue",
    "35": "magenta",
    "36": "cyan",
}


def as_strip(cells: Sequence[Cell], width: int) -> Strip:
    """Return one line of a page, padded to `width`."""
    segments = [Segment(text, _style(codes)) for text, codes in cells if text]
    return Strip(segments).adjust_cell_length(width, _style(PLAIN))


def as_title(text: str) -> Content:
    """Return `text` as one line for a border."""
    page = Page(200)
    page.line((text, PLAIN))
    return Content(page.lines[0][0][0])


def as_toast(text: str, most_lines: int = 5) -> str:
    """Return the start of `text`, for `notify` with `markup=False`."""
    page = Page(240)
    for line in text.splitlines()[:most_lines]:
        page.line((line, PLAIN))
    return "\n".join(line[0][0] for line in page.lines)


@cache
def _style(codes: str) -> Style:
    return Style.parse(" ".join(_NAMES[code] for code in codes.split(";") if code))
