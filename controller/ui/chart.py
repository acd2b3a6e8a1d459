"""A line chart in braille dots. Each line carries a letter, so that none needs its colour."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from plotille import Canvas
from rich.cells import cell_len

from controller.tables.layout import BOLD, CYAN, DIM, GREEN, PLAIN, Cell, Page
from controller.ui.styles import BLUE, MAGENTA

# Each line's letter and colour.
PENS: list[Cell] = list(zip("ABCDEF", (CYAN, GREEN, "33", MAGENTA, BLUE, "31"), strict=True))
USEFUL_HEIGHT = 10

# A run that diverges would otherwise flatten all the others.
_LOGARITHMIC_RATIO = 100
_COLUMNS_BETWEEN_LETTERS = 24
_LABEL_WIDTH = 8
_NO_DOTS = "\u2800"

Points = Sequence[tuple[int, float]]


class Series(NamedTuple):
    points: Points
    letter: str
    style: str


def finite(points: Points) -> Points:
    # The largest numbers are left out too, because the difference of two would be infinite.
    return [(count, value) for count, value in points if abs(value) < 1e300]


def draw(
    page: Page, lines: Sequence[Series], height: int, legend: Sequence[Sequence[Cell]] = ()
) -> None:
    """Add `height` lines: the chart, with `legend` to its right, and an axis that counts values."""
    values = [value for line in lines for _, value in finite(line.points)]
    low, high = min(values), max(values)
    is_logarithmic = low > 0 and high / low > _LOGARITHMIC_RATIO
    scale = math.log if is_logarithmic else float
    bottom, span = scale(low), scale(high) - scale(low)
    last = max(line.points[-1][0] for line in lines)
    legend_width = max(
        (sum(cell_len(text) for text, _ in entry) + 2 for entry in legend), default=0
    )
    columns = max(page.width - _LABEL_WIDTH - 1 - min(legend_width, page.width * 2 // 5), 4)
    rows = max(height - 1, 2)

    grid = [[(" ", PLAIN)] * columns for _ in range(rows)]
    shapes = [
        [
            ((count - 1) / max(last - 1, 1), (scale(value) - bottom) / span if span else 0.5)
            for count, value in finite(line.points)
        ]
        for line in lines
    ]
    paths = [_trace(shape, columns, rows) for shape in shapes]
    # The first is drawn last, so that it lies on top.
    for line, path in reversed(list(zip(lines, paths, strict=True))):
        for (column, row), dots in path.items():
            grid[row][column] = dots, line.style
    for number, (line, path) in enumerate(zip(lines, paths, strict=True)):
        if line.letter:
            _add_letters(grid, line, path, offset=number * _COLUMNS_BETWEEN_LETTERS // len(lines))

    for row, cells in enumerate(grid):
        level = bottom + span * (1 - row / (rows - 1))
        has_label = (
            (row in (0, rows - 1) or (row % 3 == 0 and row < rows - 2))
            if span
            else row == rows // 2
        )
        label = _short(math.exp(level) if is_logarithmic else level) if has_label else ""
        axis = label.rjust(_LABEL_WIDTH) + ("┤" if has_label else "│")
        runs = groupby(cells, key=lambda cell: cell[1])
        joined = [("".join(dots for dots, _ in run), style) for style, run in runs]
        page.line(
            (axis, DIM), *joined, *([("  ", PLAIN), *legend[row]] if row < len(legend) else [])
        )
    caption = " values logged" + ", log scale" * is_logarithmic + " "
    end = f" {last:,}"
    rule = caption.center(columns - len(end) - 3, "─")
    page.line((f"{' ' * _LABEL_WIDTH}└ 1 {rule}{end}", DIM))


def _trace(shape: list[tuple[float, float]], columns: int, rows: int) -> dict[tuple[int, int], str]:
    """Return the braille character in each (column, row) of a line in the unit square."""
    across, up = columns * 2, rows * 4
    canvas = Canvas(columns, rows, xmax=across, ymax=up)
    dots = [(x * (across - 1), y * (up - 1)) for x, y in shape]
    for start, end in pairwise([dots[0], *dots]):
        canvas.line(*start, *end)
    return {
        (column, row): character
        for row, text in enumerate(canvas.plot(linesep="\n").split("\n"))
        for column, character in enumerate(text)
        if character != _NO_DOTS
    }


def _add_letters(
    grid: list[list[Cell]], line: Series, path: dict[tuple[int, int], str], offset: int
) -> None:
    """Put the letter at a line's end and back along it, wherever no other has the place."""
    rows_by_column = dict(path.keys())
    due, gap = max(rows_by_column), _COLUMNS_BETWEEN_LETTERS // 2 + offset
    for column in sorted(rows_by_column, reverse=True):
        row = rows_by_column[column]
        if column <= due and not grid[row][column][0].isalpha():
            grid[row][column] = line.letter, f"{BOLD};{line.style}"
            due, gap = column - gap, _COLUMNS_BETWEEN_LETTERS


def _short(number: float) -> str:
    texts = (f"{number:.{digits}g}" for digits in (4, 3, 2, 1))
    return next(text for text in texts if len(text) <= _LABEL_WIDTH)
