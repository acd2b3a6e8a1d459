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
# Claude Code drops the keys that come just after it has drawn a dialog, and we cannot tell when
# that was.
_NEW_DIALOG_SECONDS = 0.6


class Dialog:
    """Use it inside `Keyboard.locked`, during which the agent opens no new dialog."""

    def __init__(self, job: Job, backend: Backend) -> None:
        self._job = job
        self._backend = backend
        self._style = backend.menu_style
        self._terminal = runners.terminal_of(job)

    def screen(self) -> str | None:
        """Return the screen, with keys hidden, if it shows a dialog."""
        screen = self._backend.screen(self._terminal)
        is_open = self._backend.shows_dialog(screen)
        return secrets.without_keys(self._job, screen) if is_open else None

    def menu(self) -> Menu | None:
        return menus.read(self.screen() or "")

    def prepare(self, menu: Menu, selection: MenuAnswer) -> None:
        """Do all but press the key that answers."""
        time.sleep(_NEW_DIALOG_SECONDS)
        if menu.takes_several:
            self._tick_only(menu, selection)
            if not self._style.finish_ticking:
                self._move_to(menu, len(menu.choices))
            return
        self._move_to(menu, selection.indexes[0])
        if selection.own_words:
            self._type(selection.own_words)

    def confirm(self, menu: Menu | None = None) -> None:
        """Press the key that answers `menu`, or a dialog that has none."""
        finish = self._style.finish_ticking if menu and menu.takes_several else None
        self._terminal.press(finish or "Enter")

    def paste(self, text: str) -> None:
        """Put text in the field that has the keyboard."""
        # An escape sequence could end the paste, and the rest would be keystrokes.
        self._terminal.paste(printable(text))
        time.sleep(_BETWEEN_KEYS_SECONDS)

    def enter_letter(self, letter: str) -> None:
        """Answer a prompt in one step. Left with only its letter, it would not be recognised."""
        self._terminal.press(letter, "Enter")

    def _tick_only(self, menu: Menu, selection: MenuAnswer) -> None:
        for at, choice in enumerate(menu.choices):
            if at in selection.indexes and selection.own_words:
                self._move_to(menu, at)
                self._type(selection.own_words)
                self._press_each(self._style.close_own_words)
            elif choice.is_ticked != (at in selection.indexes):
                self._move_to(menu, at)
                self._press(self._style.tick, menu, lambda now: [c.is_ticked for c in now.choices])

    def _move_to(self, menu: Menu, target: int) -> None:
        is_row = 0 in menu.find(self._style.side_by_side) and not menu.find(self._style.own_words)
        back, on = ("Left", "Right") if is_row else ("Up", "Down")
        for _ in range(len(menu.choices) + 1):
            cursor = self._same_menu(menu).cursor
            if cursor == target:
                return
            self._press(on if cursor < target else back, menu, lambda now: now.cursor)
        raise self._stuck()

    def _press(self, key: str, menu: Menu, effect: Callable[[Menu], object]) -> None:
        """Press a key, and wait until the part of the menu that `effect` picks has changed."""
        before = effect(self._same_menu(menu))
        self._terminal.press(key)
        if not wait_for(lambda: (now := self.menu()) and effect(now) != before, _REDRAW_SECONDS):
            self._same_menu(menu)
            raise self._stuck()
        time.sleep(self._style.deaf_seconds)

    def _type(self, text: str) -> None:
        self._press_each(self._style.open_own_words)
        self.paste(text)

    def _press_each(self, keys: tuple[str, ...]) -> None:
        for key in keys:
            self._terminal.press(key)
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
