"""Dialogs: one that takes yes or no, one that takes text, and one that is only read."""

from typing import TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import TextArea

from controller.ui.key_bar import KeyBar
from controller.ui.page_view import Draw, PageView
from controller.ui.styles import as_title

R = TypeVar("R")

# The box's widest, and what its border, padding and scroll bar take of that. See app.tcss.
_BOX_COLUMNS, _FRAME_COLUMNS = 100, 5


class Dialog(ModalScreen[R]):
    """A box with a title, a page, and its keys below."""

    # What the box needs besides the page.
    OTHER_LINES = 3

    def __init__(self, title: str, draw: Draw) -> None:
        super().__init__()
        self._heading = title
        self.page = PageView(draw)

    def compose(self) -> ComposeResult:
        # Each new layout draws the whole screen behind the box again, so the first must be right.
        self._limit_height(self.app.size.height)
        self.page.redraw(min(self.app.size.width, _BOX_COLUMNS) - _FRAME_COLUMNS)
        with Vertical() as box:
            box.border_title = as_title(self._heading)
            yield self.page
            yield from self.compose_fields()
            yield KeyBar()

    def compose_fields(self) -> ComposeResult:
        return ()

    def on_resize(self) -> None:
        self._limit_height(self.size.height)

    def _limit_height(self, screen_lines: int) -> None:
        self.page.styles.max_height = max(screen_lines - self.OTHER_LINES, 1)


class Reference(Dialog[None]):
    BINDINGS = [Binding("escape,q,n,question_mark", "dismiss", "close", priority=True)]


class Notice(Dialog[None]):
    """Swallows letters, which the user may be typing in the belief that a prompt has opened."""

    BINDINGS = [Binding("escape,enter", "dismiss", "close", priority=True)]


class Confirm(Dialog[bool]):
    """Only `y` confirms, so that a stray Enter does not."""

    OTHER_LINES = 5
    BINDINGS = [
        Binding("y", "dismiss(True)", "yes", priority=True),
        Binding("n,escape,q", "dismiss(False)", "no", priority=True),
    ]


class Prompt(Dialog[str | None]):
    """Its result is the text, or None if it was cancelled. Pasted lines stay one text."""

    OTHER_LINES = 8
    BINDINGS = [
        Binding("enter", "submit", "submit", key_display="enter"),
        Binding("ctrl+j", "new_line", "new line"),
        Binding("escape", "dismiss(None)", "cancel", priority=True),
    ]

    def __init__(self, title: str, draw: Draw, placeholder: str, text: str = "") -> None:
        super().__init__(title, draw)
        self._field = _Field(text, placeholder=placeholder, highlight_cursor_line=False)
        self._field.cursor_blink = False

    def compose_fields(self) -> ComposeResult:
        yield self._field

    def on_mount(self) -> None:
        self.set_focus(self._field)
        self._field.move_cursor(self._field.document.end)

    def action_submit(self) -> None:
        if self.is_active:
            self.dismiss(self._field.text.strip())

    def action_new_line(self) -> None:
        self._field.insert("\n")


class _Field(TextArea):
    async def _on_key(self, event: events.Key) -> None:
        # Enter goes on to the dialog. A binding with priority would overtake the keys before it.
        if event.key == "enter":
            event.prevent_default()
