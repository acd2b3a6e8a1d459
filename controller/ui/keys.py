"""The main screen's keys, and the help that lists them."""

from textual.binding import Binding, BindingType

from controller.tables.layout import BOLD, DIM, PLAIN, Page
from controller.ui.actions import ACTIONS
from controller.ui.detail_pane import VIEWS


def _key(keys: str, action: str, label: str = "", help: str = "", shown_as: str = "") -> Binding:
    """Return a binding, which is in the key bar if it has a label.

    With priority, a key takes effect before the next one is looked at, however fast they come.
    """
    return Binding(keys, action, label, bool(label), shown_as or None, priority=True, tooltip=help)


_ACTING = [
    *(_key(action.key, f"act({action.verb!r})", action.verb, action.help) for action in ACTIONS),
    _key("t", "attach", "attach", "Open its terminal. Come back with Ctrl-b d"),
]
_LOOKING = [
    _key("space", "toggle_points", "points", "List a sweep's points, or hide them"),
    _key("m", "choose_metric", "", "Choose the metric to plot"),
    _key("slash", "filter", "filter", "Filter by name, node, state or any words of a row", "/"),
    _key("n", "nodes", "", "Nodes in full: errors, memory, disk, GPUs and quota"),
    _key("question_mark", "help", "help", "This help", "?"),
    _key("q", "app.quit", "quit", "Quit. Jobs and workers go on"),
]
BINDINGS: list[BindingType] = [
    *_ACTING,
    # Each of these gets its key only if the binding above does not apply.
    *(_key(action.key, f"decline({action.verb!r})") for action in ACTIONS),
    *_LOOKING,
    *(_key(str(tab + 1), f"show_tab({tab})") for tab in range(len(VIEWS))),
    _key("left", "turn_tab(-1)"),
    _key("right", "turn_tab(1)"),
    _key("enter", "zoom"),
    Binding("escape", "back", show=False),
]
_MOVING = [
    ("↑ ↓ j k", "Select a row. Also PgUp, PgDn, g and G"),
    ("← → 1-5", "Info, log or screen, transcript, diff, plot"),
    ("tab", "Go to the view to scroll it, and back"),
    ("enter", "Give the view the whole screen, and back"),
    ("escape", "Go back, or clear the filter"),
]


def add_help(page: Page) -> None:
    def listed(bindings: list[Binding]) -> list[tuple[str, str]]:
        return [(binding.key_display or binding.key, binding.tooltip) for binding in bindings]

    for heading, keys in (
        ("Act on the row", listed(_ACTING)),
        ("Look", _MOVING + listed(_LOOKING)),
    ):
        page.line((heading, DIM))
        for key, meaning in keys:
            page.wrapped([(f"  {key:<9}", BOLD)], meaning, PLAIN)
