"""The line that lists the keys which work now.

Textual's Footer mounts a widget for each key whenever they change. That takes about 40 ms, and here
they change with the selected row.
"""

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.style import Style
from textual.widget import Widget


class KeyBar(Widget):
    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.simulate_key(key)

    def render(self) -> Content:
        if not self.screen.is_active:  # A dialog has the keys.
            return Content()
        first_keys: dict[str, Binding] = {}
        for active in self.screen.active_bindings.values():
            first_keys.setdefault(active.binding.action, active.binding)
        entries = (
            Content.assemble(
                (self.app.get_key_display(binding), "bold ansi_cyan"), f" {binding.description}"
            ).stylize(Style.from_meta({"key": binding.key}))
            for binding in first_keys.values()
            if binding.show
        )
        return Content("  ").join(entries)
