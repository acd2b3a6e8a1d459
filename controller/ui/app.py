"""The dashboard's application."""

import asyncio
import signal
from functools import partial

from textual.app import App
from textual.binding import Binding

from controller import Fleet
from controller.tables.layout import Page
from controller.ui.dialogs import Confirm
from controller.ui.main_screen import Attach, MainScreen
from node_agent.protocol.names import session_in


class Dashboard(App[None], inherit_bindings=False):
    TITLE = "orca-fleet"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    # Pages are drawn line by line, so it is the terminal that selects their text.
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("ctrl+c,ctrl+q", "quit", show=False, priority=True),
        Binding("ctrl+z", "suspend_process", show=False),
    ]

    def __init__(self, fleet: Fleet, attach: Attach) -> None:
        # The terminal's own colours, which suit its background, whether that is dark or light.
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.animation_level = "none"
        self.main = MainScreen(fleet, attach)
        self._is_asking_to_quit = False

    def get_default_screen(self) -> MainScreen:
        return self.main

    def on_mount(self) -> None:
        # Otherwise the terminal would be left in raw mode.
        stop = partial(self.exit, return_code=128 + signal.SIGTERM)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop)
        # After `fg`, Textual would draw only what has changed on a screen that is now blank.
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh(layout=True))

    async def action_quit(self) -> None:
        """Quit, but ask first if that would cut an action short. Ctrl-C then counts as yes."""
        busy = [f"{doing} {session_in(job)}" for (_, job), doing in self.main.commands.busy.items()]
        if not busy or self._is_asking_to_quit:
            self.exit()
            return

        def draw(page: Page) -> None:
            page.wrapped([], f"Still {', '.join(busy)}.")
            page.wrapped([], "It may be left half done. Doing it again later is safe, and ends it.")

        def go_on(is_confirmed: bool | None) -> None:
            self._is_asking_to_quit = False
            if is_confirmed:
                self.exit()

        self._is_asking_to_quit = True
        await self.push_screen(Confirm("Quit now?", draw), go_on)
