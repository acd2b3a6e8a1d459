"""The list of sessions.

Textual's DataTable measures every row again when one is added or moved, which takes too long for a
thousand. This lays out only the lines in sight.
"""

from collections import Counter
from collections.abc import Mapping

from rich.cells import cell_len, set_cell_size
from textual import events
from textual.binding import Binding
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from controller import WorkerStatus
from controller.tables import jobs as words
from controller.tables.layout import BOLD, CYAN, DIM, GREEN, PLAIN, RED, Cell, Page, duration
from controller.ui import rows as model
from controller.ui.rows import Key, Row
from controller.ui.styles import REVERSE, as_strip

SECTION_STYLES = {model.NEEDS_YOU: RED, model.TO_REVIEW: GREEN, model.RUNNING: CYAN}

_MARKS = {model.NEEDS_YOU: "!", model.TO_REVIEW: "*"}
_WIDTH_FOR_AGENTS = 110


class SessionList(ScrollView, can_focus=True):
    """Rows under their sections' headings, of which one is `selected`."""

    # With priority, a key takes effect before the next one is looked at, however fast they come.
    BINDINGS = [
        Binding("up,k", "move(-1)", show=False, priority=True),
        Binding("down,j", "move(1)", show=False, priority=True),
        Binding("pageup", "move_pages(-1)", show=False, priority=True),
        Binding("pagedown", "move_pages(1)", show=False, priority=True),
        Binding("home,g", "move(-1000000)", show=False, priority=True),
        Binding("end,G", "move(1000000)", show=False, priority=True),
    ]

    class Changed(Message):
        """Another row is selected, or there is news of the selected one."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.selected: Row | None = None
        # While the nodes give their first answers, and the user has not chosen a row.
        self.is_following_top = True
        # It outlasts a filter that matches nothing.
        self._last_selected: Row | None = None
        self._lines: list[Row | str] = []
        self._line_of: dict[Key, int] = {}
        self._counts: Counter[str] = Counter()
        self._busy: Mapping[Key, str] = {}
        self._if_empty = ""
        self._widths = (0, 0, 0, 0)
        self._drawn: dict[int, list[Cell]] = {}

    def show(self, rows: list[Row], busy: Mapping[Key, str], if_empty: str) -> None:
        """Replace the rows. `busy` says what is being done to some of them."""
        before, select_top = self._last_selected, self.is_following_top
        place, was_in_sight = self._place(), self._is_selection_in_sight()
        self.rows, self._busy, self._if_empty = rows, busy, if_empty
        self._counts = Counter(row.section for row in rows if not row.is_point)
        self._lines, self._line_of = [], {}
        for at, row in enumerate(rows):
            if at == 0 or row.section != rows[at - 1].section:
                self._lines.append(row.section)
            self._line_of[row.key] = len(self._lines)
            self._lines.append(row)
        self._widths = self._measure()
        self.virtual_size = Size(0, max(len(self._lines), 1))
        chosen = model.successor(before, rows) if before and not select_top else None
        if chosen is None and rows:
            chosen = rows[0 if select_top else min(place, len(rows) - 1)]
        self._select(chosen, reveal=was_in_sight or select_top)

    def move_to(self, row: Row) -> None:
        self.is_following_top = False
        self._select(row)

    def action_move(self, by: int) -> None:
        if self.rows:
            self.move_to(self.rows[max(0, min(self._place() + by, len(self.rows) - 1))])

    def action_move_pages(self, by: int) -> None:
        self.action_move(by * max(self.size.height - 1, 1))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        at = offset.y + self.scroll_offset.y if offset is not None else len(self._lines)
        if at < len(self._lines) and isinstance(row := self._lines[at], Row):
            self.move_to(row)

    def on_resize(self) -> None:
        self._reveal_selection()

    def render_line(self, y: int) -> Strip:
        self._drawn[y] = cells = self._cells(y + self.scroll_offset.y)
        return as_strip(cells, self.size.width)

    def _select(self, row: Row | None, *, reveal: bool = True) -> None:
        self.selected, self._last_selected = row, row or self._last_selected
        if reveal:
            self._reveal_selection()
        top = self.scroll_offset.y
        for y in range(self.size.height):
            if self._cells(top + y) != self._drawn.get(y):
                self.refresh_line(top + y)
        self.post_message(self.Changed())

    def _place(self) -> int:
        return next((at for at, row in enumerate(self.rows) if row is self.selected), 0)

    def _is_selection_in_sight(self) -> bool:
        line = self._line_of[self.selected.key] if self.selected else 0
        return 0 <= line - self.scroll_offset.y < max(self.size.height, 1)

    def _reveal_selection(self) -> None:
        if self.selected:
            # With the line above it, which may be its heading.
            lines = Region(0, self._line_of[self.selected.key] - 1, 1, 2)
            self.scroll_to_region(lines, animate=False, immediate=True, force=True, x_axis=False)

    def _measure(self) -> tuple[int, int, int, int]:
        """Return the widths of the names, nodes, states and agents."""
        jobs = [row.job for row in self.rows]
        nodes = {job.node for job in jobs}
        agents = {job.backend or "" for job in jobs if isinstance(job, WorkerStatus)}
        return (
            max((len(row.job.session) + 2 * row.is_point for row in self.rows), default=0),
            max(map(len, nodes)) if len(nodes) > 1 else 0,
            max((len(self._state(row)[0]) for row in self.rows), default=0),
            max(map(len, agents), default=0),
        )

    def _state(self, row: Row) -> Cell:
        doing = self._busy.get(row.key) if self._busy else None
        return (f"{doing}…", BOLD) if doing else row.state

    def _cells(self, at: int) -> list[Cell]:
        page = Page(self.scrollable_content_region.width)
        line = self._lines[at] if at < len(self._lines) else None
        if isinstance(line, str):
            style = SECTION_STYLES.get(line, BOLD)
            page.line((line, style), (f" {self._counts[line]:,}", DIM))
        elif line is not None and line is self.selected:
            text = "".join(text for text, _ in self._row_cells(line, page.width))
            page.line((f">{text[1:]}", REVERSE), (" " * page.width, REVERSE))
        elif line is not None:
            page.line(*self._row_cells(line, page.width))
        elif at == 0:
            page.line((self._if_empty, PLAIN))
        return page.lines[0] if page.lines else []

    def _row_cells(self, row: Row, width: int) -> list[Cell]:
        job = row.job
        worker = job if isinstance(job, WorkerStatus) else None
        name_width, node_width, state_width, agent_width = self._widths
        mark = "!" * bool(job.needs_you) if row.is_point else _MARKS.get(row.section, "")
        elapsed = "" if job.elapsed_seconds is None else duration(job.elapsed_seconds)
        columns = [
            (("└ " * row.is_point + job.session, BOLD), min(name_width, width // 3)),
            ((job.node, PLAIN), min(node_width, width // 6)),
            (self._state(row), state_width),
            ((elapsed.rjust(5), PLAIN), 5 if width >= 60 else 0),
            (
                ((worker and worker.backend) or "", PLAIN),
                agent_width * (width >= _WIDTH_FOR_AGENTS),
            ),
        ]
        cells = [(f" {mark or ' '} ", SECTION_STYLES.get(row.section, RED))]
        cells += [(f"{_fitted(text, room)}  ", style) for (text, style), room in columns if room]
        news = words.latest(job)
        if worker and _has_git_news(worker):
            cells += [words.git(worker), (" · " * bool(news), DIM)]
        cells.append((news, PLAIN))
        return [(text, DIM) for text, _ in cells] if row.section == model.FINISHED else cells


def _has_git_news(worker: WorkerStatus) -> bool:
    return bool(worker.commits_ahead or worker.cleaned_up or words.is_empty_handed(worker))


def _fitted(text: str, width: int) -> str:
    """Pad `text`, or cut out its middle: the points of a sweep differ only at the end."""
    if cell_len(text) > width > 6:
        return f"{set_cell_size(text, width - 5)}…{text[-4:]}"
    return set_cell_size(text, width)
