"""A widget that shows a `Page`. It draws only the lines in sight, so a long one costs no more."""

from collections.abc import Callable, Sequence

from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from controller.tables.layout import Cell, Page
from controller.ui.styles import as_strip

Draw = Callable[[Page], None]


class PageView(ScrollView, can_focus=True):
    """Shows the lines that it is given, or those that `draw` adds to a page of its width."""

    BINDINGS = [
        Binding("k", "scroll_up", show=False),
        Binding("j", "scroll_down", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]

    def __init__(self, draw: Draw | None = None, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: Sequence[Sequence[Cell]] = []
        self._draw = draw

    @property
    def page_size(self) -> Size:
        return self.scrollable_content_region.size

    def draw_with(self, draw: Draw) -> None:
        """Draw now, and again whenever the width changes."""
        self._draw = draw
        self.redraw()

    def redraw(self, width: int = 0) -> None:
        """Draw again. Give `width` only before the first layout."""
        width = width or self.page_size.width
        if self._draw and width > 0:
            self._draw(page := Page(width))
            self.show(page.lines)

    def show(self, lines: Sequence[Sequence[Cell]]) -> None:
        if lines != self.lines:
            self.lines = lines
            self.virtual_size = Size(0, len(lines))
            self.refresh()

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        at = y + self.scroll_offset.y
        cells = self.lines[at] if at < len(self.lines) else []
        return as_strip(cells, self.size.width)


class Panel(PageView, can_focus=False):
    """A page that is only read, and never scrolled."""
