"""Draws `status --watch`."""

import sys
import time
from typing import Any

from controller.cli import output
from controller.cli.common import Cli
from controller.cli.live_line import LiveLine
from controller.cli.page import TerminalPage
from controller.fleet.fleet import Fleet
from controller.fleet.survey import FleetStatus
from controller.tables import detail, overview
from controller.tables.layout import DIM
from node_agent.protocol.sessions import Sessions, only_name

_REDRAW_SECONDS = 0.5


def watch(cli: Cli, fleet: Fleet, session: Sessions, every: float, **options: Any) -> None:
    """Show the status until Ctrl-C. Without a terminal, print one status after another."""
    names = fleet.nodes()
    if cli.json or not LiveLine(sys.stdout).is_live:
        for found in fleet.watch(session, interval_seconds=every, **options):
            if found.nodes and cli.json:
                output.json(found.as_reply())
            elif found.nodes:
                print(_page(found, session, names).text(), end="\n\n", flush=True)
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(), screen=True, auto_refresh=False) as live:
        pace = min(every, _REDRAW_SECONDS)
        for found in fleet.watch(session, interval_seconds=every, yield_seconds=pace, **options):
            page = _page(found, session, names)
            _fit_to_screen(page, every)
            live.update(Text.from_ansi(page.text(), no_wrap=True), refresh=True)


def _page(found: FleetStatus, session: Sessions, names: list[str]) -> TerminalPage:
    page = TerminalPage()
    if only_name(session) and found.jobs:
        detail.draw(page, found)
    else:
        answered = {view.node for view in found.nodes}
        overview.draw(page, found, awaited=[name for name in names if name not in answered])
    return page


def _fit_to_screen(page: TerminalPage, every: float) -> None:
    hidden = len(page.lines) - (page.height - 1)
    if hidden > 0:
        del page.lines[-hidden:]
    else:
        page.lines += [[]] * -hidden
    cut = f"{hidden} more lines do not fit. " if hidden > 0 else ""
    page.line((f"{cut}{time.strftime('%H:%M:%S')}, every {every:g} s. Ctrl-C ends it.", DIM))
