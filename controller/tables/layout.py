"""Columns that fit a terminal. rich's tables would add half again to the time of a status."""

from collections.abc import Sequence

from node_agent.system.store.text import printable

PLAIN, BOLD, DIM, RED, GREEN, YELLOW, CYAN = "", "1", "2", "1;31", "32", "1;33", "36"
# Text, and the style in which it is shown.
Cell = tuple[str, str]

_GAP = "  "
# With less room than this, the last column is worth a line of its own.
_USEFUL_WIDTH = 36


class Page:
    """Lines of cells that are safe for a terminal, and no wider than `width`."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.lines: list[list[Cell]] = []

    def line(self, *cells: Cell) -> None:
        room, fitted = self.width, []
        for text, style in cells:
            text = _fit(_one_line(text), room)
            room -= _width(text)
            fitted.append((text, style))
        self.lines.append(fitted)

    def wrapped(self, label: Sequence[Cell], text: str, style: str = PLAIN) -> None:
        """Add all of `text`, wrapped, to the right of `label`."""
        indent = sum(_width(words) for words, _ in label)
        for paragraph in printable(text).expandtabs(4).splitlines():
            for part in _wrap(paragraph, max(self.width - indent, 10)):
                self.line(*label, (part, style))
                label = [(" " * indent, PLAIN)]

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Cell]], spill: int = 0) -> None:
        """Add a table. Empty columns are left out, and the last takes the room that is left.

        In the first `spill` rows, it moves to the next line rather than be cut very short.
        """
        used = [at for at in range(len(header)) if any(row[at][0] for row in rows)]
        cells = [[(_one_line(row[at][0]), row[at][1]) for at in used] for row in rows]
        if any(header):
            cells.insert(0, [(header[at], DIM) for at in used])
            spill += 1
        widths = self._column_widths([row[:-1] for row in cells])
        room = self.width - sum(widths)
        for number, (*fixed, last) in enumerate(cells if used else []):
            padded: list[Cell] = []
            for at, (text, style) in enumerate(fixed):
                if _width(text + _GAP) <= widths[at]:
                    padded.append((text + " " * (widths[at] - _width(text)), style))
                else:  # A name that was cut could not be typed back.
                    self.line(*padded, (text, style))
                    padded = [(" " * sum(widths[: at + 1]), PLAIN)]
            if number < spill and room < min(_width(last[0]), _USEFUL_WIDTH) and number > 0:
                self.line(*padded)
                self.line(("     └ ", DIM), last)
            else:
                self.line(*padded, last if room > 5 else ("", PLAIN))

    def _column_widths(self, rows: Sequence[Sequence[Cell]]) -> list[int]:
        """Return each column's width with its gap. If they do not fit, ignore the longest cells."""
        columns = [[_width(text + _GAP) for text, _ in cells] for cells in zip(*rows, strict=True)]
        choices = [sorted({max(width, column[0]) for width in column}) for column in columns]
        while sum(widths[-1] for widths in choices) > self.width:
            if not (loose := [widths for widths in choices if len(widths) > 1]):
                break
            max(loose, key=lambda widths: widths[-1]).pop()
        return [widths[-1] for widths in choices]

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append([])


def duration(seconds: float) -> str:
    """Format a duration in its two largest units: 42s, 5m, 3h07m, 2d04h."""
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d{hours:02}h" if days else f"{hours}h{minutes:02}m"
    return f"{minutes}m" if minutes else f"{seconds}s"


def size(size_bytes: int) -> str:
    """12 B, 2.0 KiB, 31.4 GiB, 512 GiB."""
    for unit, shift in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size_bytes >> shift:
            number = size_bytes / (1 << shift)
            return f"{number:.{int(number < 100)}f} {unit}"
    return f"{size_bytes} B"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _one_line(text: str) -> str:
    return printable(text).replace("\t", " ").replace("\n", " ")


def _is_narrow(text: str) -> bool:
    """Whether each character takes one cell, as is known without loading Unicode's tables."""
    return text.isascii() or all(c < "\u0300" or c == "…" or "─" <= c <= "▟" for c in text)


def _width(text: str) -> int:
    if _is_narrow(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _fit(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    if (spare := width - _width(text.rstrip())) >= 0:
        return text.rstrip() + " " * spare
    if width < 1:
        return ""
    if _is_narrow(text):
        return f"{text[: width - 1]}…"
    from rich.cells import set_cell_size

    return f"{set_cell_size(text, width - 1)}…"


def _wrap(text: str, width: int) -> list[str]:
    if _width(text) <= width:
        return [text]
    if _is_narrow(text):
        import textwrap

        return textwrap.wrap(text, width, break_on_hyphens=False)
    from rich.cells import chop_cells

    return chop_cells(text, width)
