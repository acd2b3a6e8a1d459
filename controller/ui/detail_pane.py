"""The pane that shows one view of the selected row, and keeps it fresh."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from textual import work
from textual.content import Content
from textual.geometry import Size
from textual.style import Style

from controller import Exit, Fleet, JobStatus, Node, OrcaError, WorkerStatus
from controller.tables.detail import Fact
from controller.tables.layout import Page
from controller.ui import views
from controller.ui.metrics import Plot
from controller.ui.page_view import PageView
from controller.ui.rows import key_of
from controller.ui.styles import as_title
from controller.ui.threads import in_thread
from controller.ui.views import View

VIEWS: list[type[View]] = [views.Summary, views.Output, views.Conversation, views.Changes, Plot]

# A key that is held down asks nothing of the rows that it passes.
_SETTLE_SECONDS = 0.06
# A read that is no longer wanted gets this long to end, so that its channel can be used again.
_ABANDON_SECONDS = 1
# A costly read, such as of 200 long logs, is repeated so rarely that the node is mostly idle.
_REST_PER_SECOND_OF_WORK = 10


class DetailPane(PageView):
    # After a click on a tab, the arrow keys should still select rows.
    FOCUS_ON_CLICK = False

    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self.tab = 0
        self.metric = ""
        self.view: View | None = None
        self._fleet = fleet
        self._outcome: Fact | None = None
        self._outage: OrcaError | None = None
        self._titles: tuple[list[str], int, str] | None = None
        self._has_news = asyncio.Event()
        self._clients: dict[str, Node] = {}
        self._reads: dict[str, asyncio.Future[None]] = {}

    def show_job(
        self, job: JobStatus | None, outcome: Fact | None, outage: OrcaError | None
    ) -> None:
        """Show this job, or the news of it. `outage` is why its node does not answer."""
        view, is_back = self.view, self._outage and not outage
        is_same = view and (job, outcome, outage) == (view.job, self._outcome, self._outage)
        self._outcome, self._outage = outcome, outage
        if not (view and job) or key_of(job) != key_of(view.job):
            self._open(job)
        elif not is_same:
            if is_back or _stage(job) != _stage(view.job):
                self._has_news.set()
            view.job = job
            self._redraw()

    def show_tab(self, tab: int) -> None:
        self.tab = tab % len(VIEWS)
        self._open(self.view.job if self.view else None)

    def on_resize(self) -> None:
        self._redraw()

    def on_unmount(self) -> None:
        for client in self._clients.values():
            client.close()

    def _open(self, job: JobStatus | None) -> None:
        self.workers.cancel_node(self)
        self.view = VIEWS[self.tab](job) if job else None
        if isinstance(self.view, Plot):
            self.view.chosen = self.metric
        self.show(self._lay_out(self.view, self.page_size).lines)
        self.scroll_to(y=0, animate=False, immediate=True, force=True)
        self._set_titles()
        if self.view:
            self._keep_reading(self.view)

    def _set_titles(self) -> None:
        job = self.view.job if self.view else None
        names = [kind.title for kind in VIEWS]
        if job and views.has_screen(job):
            names[VIEWS.index(views.Output)] = "Screen"
        subject = f"{job.session} on {job.node}" if job else ""
        if (names, self.tab, subject) != self._titles:  # Setting a title repaints the whole pane.
            self._titles = names, self.tab, subject
            self.border_title, self.border_subtitle = _tab_bar(names, self.tab), as_title(subject)

    def _lay_out(self, view: View | None, size: Size) -> Page:
        page = Page(max(size.width, 20))
        if isinstance(view, views.Summary):
            view.outcome = self._outcome
        if view:
            view.draw(page, size.height)
        return page

    @work(exclusive=True, group="draw")
    async def _redraw(self) -> None:
        # In a thread, because a long diff takes a while.
        page = await in_thread(partial(self._lay_out, self.view, self.page_size))
        was_at_end = self.is_vertical_scroll_end
        self.show(page.lines)
        self._set_titles()
        if self.view and self.view.follows_end and was_at_end:
            self.scroll_end(animate=False, immediate=True, force=True, x_axis=False)

    @work(exclusive=True, group="read")
    async def _keep_reading(self, view: View) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        while True:
            self._has_news.clear()
            began = time.monotonic()
            if not view.obstacle():
                await self._read(view)
                self._redraw()
            rest = max(view.poll_seconds, (time.monotonic() - began) * _REST_PER_SECOND_OF_WORK)
            may_change = view.job.state == "running" or _may_pass(view.error)
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(
                    self._has_news.wait(), min(rest, 120) if may_change else None
                )

    async def _read(self, view: View) -> None:
        if self._outage:
            view.error = self._outage
            return
        name = view.job.node
        earlier = self._reads.get(name)
        if earlier and not (await asyncio.wait([earlier], timeout=_ABANDON_SECONDS))[0]:
            # Or each row of a node that hangs would keep a channel, of which sshd allows ten.
            with suppress(KeyError):
                self._clients.pop(name).close()
        try:
            while True:
                self._reads[name] = in_thread(partial(self._read_in_thread, view))
                await asyncio.shield(self._reads[name])
                if not view.has_more():
                    break
        except OrcaError as error:
            view.error = error
        else:
            view.error, view.has_read = None, True

    def _read_in_thread(self, view: View) -> None:
        name = view.job.node
        view.read(self._clients.get(name) or self._clients.setdefault(name, self._fleet.node(name)))


def _tab_bar(names: list[str], shown: int) -> Content:
    tabs = (
        Content(f" {at + 1} {name} ")
        .stylize("bold reverse" if at == shown else "")
        .stylize(Style.from_meta({"@click": f"screen.show_tab({at})"}))
        for at, name in enumerate(names)
    )
    return Content("").join(tabs)


def _may_pass(error: OrcaError | None) -> bool:
    return error is not None and error.exit_code != Exit.REFUSED


def _stage(job: JobStatus) -> tuple[object, ...]:
    """Return what changes when there is more to read, short of each new line."""
    if isinstance(job, WorkerStatus):
        return job.state, job.activity, job.question_id, job.tip_sha, job.cleaned_up
    return job.state, job.sweep
