"""The main screen: the headline, the nodes, the list, and the view of the selected row."""

from collections.abc import Callable

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal, Vertical
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.widgets import Input, Label

from controller import Fleet, FleetEvent, FleetStatus, JobStatus, OrcaError
from controller.tables.layout import DIM, Page
from controller.ui import actions, commands, keys, nodes, rows
from controller.ui.detail_pane import VIEWS, DetailPane
from controller.ui.dialogs import Dialog, Prompt, Reference
from controller.ui.feed import Feed, NodeFeed
from controller.ui.key_bar import KeyBar
from controller.ui.metrics import Plot
from controller.ui.page_view import Panel
from controller.ui.session_list import SessionList
from controller.ui.styles import as_toast
from controller.ui.threads import in_thread

# Runs an attach command in this terminal. If that fails, it returns why.
Attach = Callable[[list[str]], str | None]

_ACTIONS = {action.verb: action for action in actions.ACTIONS}
# In this time, the answers of many nodes become one redraw.
_COALESCE_SECONDS = 0.1
_SELECTED_NODE_SECONDS = 5


class _FilterField(Input):
    BINDINGS = [
        Binding("enter", "submit", "keep", key_display="enter"),
        Binding("escape", "screen.back", "clear"),
    ]


class MainScreen(Screen[None]):
    BINDINGS = keys.BINDINGS
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (150, "-wide")]
    AUTO_FOCUS = "SessionList"

    def __init__(self, fleet: Fleet, attach: Attach) -> None:
        super().__init__()
        self.feed = Feed(fleet, self._redraw_soon, self._note)
        self.commands = commands.Commands(self, self._redraw)
        self.sessions, self.detail = SessionList(), DetailPane(fleet)
        self._run_attach = attach
        self._headline, self._node_panel = Panel(id="headline"), Panel(id="nodes")
        self._advice = Panel(id="advice")
        self._filter = _FilterField(compact=True, select_on_focus=False)
        self._filter.cursor_blink = False
        self._filter_line = Horizontal(Label("Filter: "), self._filter, id="filter")
        self._found = FleetStatus([])
        self._rows: list[rows.Row] = []
        self._news: list[FleetEvent] = []
        self._is_redraw_due = False

    def compose(self) -> ComposeResult:
        # On a line of its own, the filter would move and redraw every pane as it comes and goes.
        yield Horizontal(self._filter_line, self._headline, id="top")
        with Container(id="body"):
            with Vertical(id="fleet"):
                yield self._node_panel
                yield self._advice
                yield self.sessions
            yield self.detail
        yield KeyBar()

    def on_mount(self) -> None:
        self.run_worker(self.feed.run())
        self.set_interval(_SELECTED_NODE_SECONDS, self._poll_selected_node)
        self._redraw()

    def on_screen_resize(self) -> None:
        self._draw_nodes()

    def on_screen_suspend(self) -> None:
        self.query_one(KeyBar).refresh()

    @property
    def job(self) -> JobStatus | None:
        return self.sessions.selected.job if self.sessions.selected else None

    @property
    def node(self) -> NodeFeed | None:
        return self.feed.nodes.get(self.job.node) if self.job else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        """Offer only the keys that apply to the selected row, and none while a filter is typed."""
        job = self.job
        if self.focused is self._filter:
            return action == "back"
        if action == "act":
            is_free = job and rows.key_of(job) not in self.commands.busy
            return bool(job and is_free and _ACTIONS[str(parameters[0])].applies(job))
        if action == "attach":
            return bool(job and actions.can_attach(job))
        if action == "toggle_points":
            return bool(job and (job.sweep or (job.queue and job.queue.sweep)))
        return bool(job) or action not in ("zoom", "choose_metric")

    async def action_act(self, verb: str) -> None:
        self.sessions.is_following_top = False
        if self.job and self.node:
            await self.commands.begin(_ACTIONS[verb], self.job, self.node)

    async def action_decline(self, verb: str) -> None:
        if self.job:
            await self.commands.decline(_ACTIONS[verb], self.job)

    @work(exclusive=True, group="attach")
    async def action_attach(self) -> None:
        job, node = self.job, self.node
        if job is None or node is None:
            return
        key, self.sessions.is_following_top = rows.key_of(job), False
        try:
            argv = await in_thread(lambda: node.client.attach_command(key[1]))
        except OrcaError as error:
            self.commands.report(job, "attach", commands.failure(job, error))
            return
        # After a slow answer the user may be typing elsewhere, and the agent would get those keys.
        is_still_wanted = self.job and rows.key_of(self.job) == key
        if self.is_active and self.focused is not self._filter and is_still_wanted:
            with self.app.suspend():
                problem = self._run_attach(argv)
            node.refresh()
            if problem:
                self.commands.report(job, "attach", actions.Outcome(problem, went_well=False))

    def action_toggle_points(self) -> None:
        job, node = self.job, self.node
        if job and node:
            sweep = (job.queue and job.queue.sweep) or job.session
            node.open_sweeps ^= {sweep}
            for row in self.sessions.rows:
                if row.job.sweep and (row.job.node, row.job.session) == (job.node, sweep):
                    self.sessions.move_to(row)
                    break
            node.refresh()
            self._redraw()

    def action_show_tab(self, tab: int) -> None:
        self.detail.show_tab(tab)

    def action_turn_tab(self, by: int) -> None:
        self.detail.show_tab(self.detail.tab + by)

    async def action_choose_metric(self) -> None:
        seen = self.detail.view.names_seen if isinstance(self.detail.view, Plot) else []

        def draw(page: Page) -> None:
            page.wrapped([], "Write it as the log does. Leave it empty to have one chosen.")
            page.wrapped([("In this log: ", DIM)], ", ".join(seen[:40]))

        def plot(name: str | None) -> None:
            if name is not None:
                self.detail.metric = name
                self.detail.show_tab(VIEWS.index(Plot))

        await self.app.push_screen(Prompt("Plot a metric", draw, "val_loss"), plot)

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")
        self.set_focus(self.detail if self.has_class("-zoomed") else self.sessions)

    def action_filter(self) -> None:
        self.remove_class("-zoomed")
        self._filter_line.display = True
        self.set_focus(self._filter)

    def action_back(self) -> None:
        if self.focused is not self.detail:
            self._filter.clear()
            self._filter_line.display = False
        self.remove_class("-zoomed")
        self.set_focus(self.sessions)

    async def action_nodes(self) -> None:
        def draw(page: Page) -> None:
            nodes.add_details(page, self.feed, self._found)

        await self.app.push_screen(Reference("Nodes", draw))

    async def action_help(self) -> None:
        await self.app.push_screen(Reference("Keys", keys.add_help))

    def on_input_changed(self) -> None:
        self._show_rows()
        # Other rows may mention the name too, as those that wait for it do.
        if named := rows.named(self.sessions.rows, self._filter.value):
            self.sessions.move_to(named)

    def on_input_submitted(self) -> None:
        self._filter_line.display = bool(self._filter.value.strip())
        self.set_focus(self.sessions)

    def on_session_list_changed(self) -> None:
        job, view = self.job, self.node and self.node.view
        outcome = self.commands.outcomes.get(rows.key_of(job)) if job else None
        self.detail.show_job(job, outcome, view.error if view else None)
        self.refresh_bindings()

    def _poll_selected_node(self) -> None:
        if self.job and self.node and self.job.state == "running":
            self.node.refresh()

    def _note(self, event: FleetEvent) -> None:
        if event.notable:
            self._news.append(event)

    def _redraw_soon(self) -> None:
        if not self._is_redraw_due:
            self._is_redraw_due = True
            self.set_timer(_COALESCE_SECONDS, self._redraw)

    def _redraw(self) -> None:
        self._is_redraw_due = False
        feeds = list(self.feed.nodes.values())
        self._found = FleetStatus(node.view for node in feeds if node.view)
        points = [
            point
            for node in feeds
            for point in node.points
            if point.queue and point.queue.sweep in node.open_sweeps
        ]
        self._rows = rows.arrange(self._found.jobs, points)
        self._headline.draw_with(lambda page: nodes.add_headline(page, self._rows, self._found))
        self._draw_nodes()
        self._show_rows()
        if feeds and all(node.view for node in feeds):
            self.sessions.is_following_top = False
        self._announce()
        if isinstance(self.app.screen, Dialog):
            self.app.screen.page.redraw()

    def _draw_nodes(self) -> None:
        feeds, most_lines = list(self.feed.nodes.values()), max(self.size.height // 8, 1)
        self._node_panel.draw_with(lambda page: nodes.add_summary(page, feeds, most_lines))

    def _show_rows(self) -> None:
        wanted = self._filter.value
        unmatched = f"Nothing matches {wanted!r}. Press Escape to see everything."
        self.sessions.show(rows.matching(self._rows, wanted), self.commands.busy, unmatched)
        self.set_class(not self._rows, "-empty")
        if not self._rows:
            self._advice.draw_with(lambda page: nodes.add_advice(page, self.feed))

    def _announce(self) -> None:
        """Ring the bell for what needs the user, has failed or has finished, and say what it is."""
        if self._news:
            first, *rest = self._news
            more = f"\nand {len(rest):,} more" * bool(rest)
            severity: SeverityLevel = "warning" if first.needs_you else "information"
            self.notify(as_toast(first.summary(), 1) + more, severity=severity, markup=False)
            self.app.bell()
            self._news = []
