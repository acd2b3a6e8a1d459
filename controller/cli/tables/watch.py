"""`status --watch`. Each node is asked at its own pace, so that a dead one stalls no other."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from controller.cli import output
from controller.cli.common import Cli
from controller.cli.live_line import LiveLine
from controller.cli.tables import detail, overview
from controller.cli.tables.layout import DIM, Page
from controller.client.jobs import JobClient
from controller.fleet import survey
from controller.fleet.fan import Fan
from controller.fleet.survey import NodeView, Survey
from node_agent.protocol.errors import TIMED_OUT, OrcaError

# A link that falls silent is given up only after 45 s. Until then its last answer is not news.
_STALE_SECONDS = 15


def watch(cli: Cli, names: list[str], session: str | None, every: float, **options: Any) -> None:
    """Until Ctrl-C. Without a terminal, it prints one status after another."""
    watcher = _Watcher(names, session, every, options)
    if cli.json or not LiveLine(sys.stdout).is_live:
        for found, awaited in watcher.frames(every):
            if found.views and cli.json:
                output.json(found.as_reply())
            elif found.views:
                print(_page(found, session, awaited).text(), end="\n\n", flush=True)
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(), screen=True, auto_refresh=False) as live:
        for found, awaited in watcher.frames(min(every, 0.5)):
            page = _page(found, session, awaited)
            _fit_to_screen(page, every)
            live.update(Text.from_ansi(page.text(), no_wrap=True), refresh=True)


def _page(found: Survey, session: str | None, awaited: list[str]) -> Page:
    page = Page()
    if session and found.jobs:
        detail.draw(page, found)
    else:
        overview.draw(page, found, awaited=awaited)
    return page


def _fit_to_screen(page: Page, every: float) -> None:
    hidden = len(page.lines) - (page.height - 1)
    if hidden > 0:
        del page.lines[-hidden:]
    else:
        page.lines += [""] * -hidden
    cut = f"{hidden} more lines do not fit. " if hidden > 0 else ""
    page.line((f"{cut}{time.strftime('%H:%M:%S')}, every {every:g} s. Ctrl-C ends it.", DIM))


class _Watcher:
    def __init__(
        self, names: list[str], session: str | None, every: float, options: dict[str, Any]
    ) -> None:
        self._names = names
        self._session = session
        self._every = every
        self._patience = every + _STALE_SECONDS + (60 if options["detail"] == "full" else 0)
        self._look: Callable[[JobClient], NodeView] = lambda c: survey.look(c, session, **options)
        self._latest: dict[str, tuple[float, NodeView]] = {}
        self._first_answers = threading.Event()

    def frames(self, pause: float) -> Iterator[tuple[Survey, list[str]]]:
        fan = Fan(self._names, self._follow)
        self._first_answers.wait(1)
        while True:
            views = [self._view(name) for name in self._names if name in self._latest]
            yield Survey(views), [name for name in self._names if name not in self._latest]
            if (ended := fan.next(pause)) and isinstance(ended[1], OrcaError):
                raise ended[1]

    def _view(self, name: str) -> NodeView:
        heard_at, view = self._latest[name]
        silence = time.monotonic() - heard_at
        if view.error or silence < self._patience:
            return view
        return survey.recall(name, TIMED_OUT(f"no answer for {silence:.0f} s"), self._session)

    def _follow(self, name: str) -> None:
        with JobClient(name) as client:
            while True:
                try:
                    view = self._look(client)
                except OrcaError as error:
                    view = survey.recall(name, error, self._session)
                self._latest[name] = time.monotonic(), view
                if len(self._latest) == len(self._names):
                    self._first_answers.set()
                # Servers ban an address that fails to log in too often.
                time.sleep(max(self._every, 10) if view.error else self._every)
