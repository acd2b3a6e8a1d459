"""Moving through the dialog on an agent's screen, checking the screen after each key."""

import time
from collections.abc import Callable

from node_agent.jobs import runners
from node_agent.jobs.registry import Job
from node_agent.protocol.agents import AGENT_NOT_LISTENING
from node_agent.protocol.answers import QUESTION_NOT_OPEN
from node_agent.system.store.text import printable
from node_agent.workers.agents import menus, secrets
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.agents.keyboard import wait_for
from node_agent.workers.agents.menus import Menu, MenuAnswer

_REDRAW_SECONDS = 5
# Input that arrives together is read as one paste.
_BETWEEN_KEYS_SECONDS = 0.2


class Dialog:
    """Use it inside `Keyboard.locked`, during which the agent opens no new dialog."""

    def __init__(self, job: Job, backend: Backend) -> None:
        self._job = job
        self._backend = backend
        self._terminal = runners.terminal_of(job)

    def screen(self) -> str | None:
        """Return the screen, with keys hidden, if it shows a dialog."""
        screen = self._terminal.screen()
        is_open = self._backend.shows_dialog(screen)
        return secrets.without_keys(self._job, screen) if is_open else None

    def menu(self) -> Menu | None:
        return menus.read(self.screen() or "")

    def prepare(self, menu: Menu, selection: MenuAnswer) -> None:
        """Do all but press the Enter that answers."""
        if menu.takes_several:
            self._tick_only(menu, selection)
            self._move_to(menu, len(menu.choices))
            return
        self._move_to(menu, selection.indexes[0])
        if selection.own_words:
            self._type(selection.own_words)

    def confirm(self) -> None:
        self._terminal.press("Enter")

    def type_line(self, text: str) -> None:
        """Type at a prompt that has no menu. `confirm` then ends the line."""
        self._terminal.press(*text)
        time.sleep(_BETWEEN_KEYS_SECONDS)

    def _tick_only(self, menu: Menu, selection: MenuAnswer) -> None:
        for at, choice in enumerate(menu.choices):
            if at in selection.indexes and selection.own_words:
                self._move_to(menu, at)
                self._type(selection.own_words)
            elif choice.is_ticked != (at in selection.indexes):
                self._move_to(menu, at)
                self._press("Space", menu, lambda now: [each.is_ticked for each in now.choices])

    def _move_to(self, menu: Menu, target: int) -> None:
        for _ in range(len(menu.choices) + 1):
            cursor = self._same_menu(menu).cursor
            if cursor == target:
                return
            self._press("Down" if cursor < target else "Up", menu, lambda now: now.cursor)
        raise self._stuck()

    def _press(self, key: str, menu: Menu, effect: Callable[[Menu], object]) -> None:
        """Press a key, and wait until the part of the menu that `effect` picks has changed."""
        before = effect(self._same_menu(menu))
        self._terminal.press(key)
        if not wait_for(lambda: (now := self.menu()) and effect(now) != before, _REDRAW_SECONDS):
            self._same_menu(menu)
            raise self._stuck()

    def _type(self, text: str) -> None:
        for key in self._backend.menu_style.open_own_words:
            self._terminal.press(key)
            time.sleep(_BETWEEN_KEYS_SECONDS)
        # An escape sequence could end the paste, and the rest would be keystrokes.
        self._terminal.paste(printable(text))
        time.sleep(_BETWEEN_KEYS_SECONDS)

    def _same_menu(self, menu: Menu) -> Menu:
        now = self.menu()
        if now is None or (now.prompt, len(now.choices)) != (menu.prompt, len(menu.choices)):
            raise QUESTION_NOT_OPEN(
                f"nothing was answered: the dialog of {self._job.session} has just changed",
                f"Look with: orca-ctl status {self._job.session}",
            )
        return now

    def _stuck(self) -> Exception:
        session = self._job.session
        return AGENT_NOT_LISTENING(
            f"nothing was answered: the dialog of {session} does not follow the keys",
            f"Try again, or answer it yourself with: orca-ctl attach {session}",
        )
