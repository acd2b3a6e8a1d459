"""The background colour of each character on a screen, for interfaces that draw no cursor."""

import re
import unicodedata
from itertools import accumulate

from msgspec import Struct

# A change of style, a hyperlink, or a change of character set.
_ESCAPE = r"(\x1b\[[\d;:]*m|\x1b\][^\x1b\x07]*(?:\x1b\\|\x07)|[\x0e\x0f])"
# One parameter of a change of style. A colour for the text, background or underline has several.
_PARAMETER = r"[345]8;(?:5;\d+|2;\d+;\d+;\d+)|[\d:]+"
_BACKGROUND = r"4[0-8]([;:].*)?|10[0-7]"


class Row(Struct):
    text: str
    # For each character: the parameter that set its background, or "" for the terminal's own.
    backgrounds: list[str]

    def after(self, count: int) -> "Row":
        """Return the row without its first `count` characters."""
        return Row(self.text[count:], self.backgrounds[count:])

    def within(self, columns: int) -> "Row":
        """Return the part of the row that lies in its first `columns` columns."""
        count = sum(end <= columns for end in accumulate(map(width, self.text)))
        return Row(self.text[:count], self.backgrounds[:count])


def rows(coloured: str) -> list[Row]:
    """Read a screen that has its escape sequences. A style lasts from one row into the next."""
    found, background = [], ""
    for line in coloured.split("\n"):
        row = Row("", [])
        for at, piece in enumerate(re.split(_ESCAPE, line)):
            if at % 2 == 0:
                row.text += piece
                row.backgrounds += [background] * len(piece)
            elif piece.startswith("\x1b["):
                background = _background_after(piece, background)
        found.append(row)
    return found


def width(text: str) -> int:
    """Return how many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    visible = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Cf"))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in visible)


def _background_after(escape: str, background: str) -> str:
    for parameter in re.findall(_PARAMETER, escape) or ["0"]:
        if parameter in ("0", "49"):
            background = ""
        elif re.fullmatch(_BACKGROUND, parameter):
            background = parameter
    return background
