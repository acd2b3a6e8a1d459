"""Redrawing OpenCode's screen in the layout that `screens` and `menus` read.

Its input box, or the dialog that takes its place, is the lowest block with a bar down its left
side. Only a background colour shows which choice is selected.
"""

import re

from node_agent.workers.agents import colours, screens
from node_agent.workers.agents.colours import Row

_BAR = "┃"
_BOX_FOOT = "╹"
# The last line of the panel on the right, which begins two columns further left.
_PANEL_FOOT = r"• OpenCode \S+\s*$"
_NUMBERED = r"\d+\. "
_BUTTONS = r"(?:Allow once|Confirm) {3}.*?(?= {4}|$)"
_BUTTON = r"\S+(?: \S+)*"


def redrawn(coloured: str) -> str:
    rows = _without_panel(colours.rows(coloured))
    barred = [row.text.lstrip().startswith(_BAR) for row in rows]
    end = max((at + 1 for at, is_barred in enumerate(barred) if is_barred), default=0)
    start = max((at + 1 for at in range(end) if not barred[at]), default=0)
    above, below = (
        [row.text.replace(_BAR, " ").rstrip() for row in part]
        for part in (rows[:start], rows[end:])
    )
    block = [row.after(row.text.index(_BAR) + 1) for row in rows[start:end]]
    if any(_BOX_FOOT in line for line in below[:1]):
        # The box's last line names the model.
        lines = [screens.RULE, *(row.text for row in block[:-1]), screens.RULE, *below[1:]]
    elif any(line.strip() for line in below) or not block:
        lines = [*(row.text for row in block), *below]  # The block is a part of the conversation.
    else:
        lines = [screens.RULE, *(line for row in block for line in _dialog_lines(row))]
    return "\n".join(line.rstrip() for line in [*above, *lines]).strip("\n")


def _without_panel(rows: list[Row]) -> list[Row]:
    for row in reversed(rows):
        if foot := re.search(_PANEL_FOOT, row.text):
            width = colours.width(row.text[: foot.start()]) - 2
            return [each.within(width) for each in rows]
    return rows


def _dialog_lines(row: Row) -> list[str]:
    """Return a dialog's row with `>` at the selected choice, and a line for each button."""
    indent = len(row.text) - len(row.text.lstrip())

    def cursor(column: int) -> str:
        return "> " if row.backgrounds[column] != row.backgrounds[0] else "  "

    if re.match(_NUMBERED, row.text[indent:]) and indent == 2:
        return [cursor(indent) + row.text[indent:]]
    if buttons := re.compile(_BUTTONS).match(row.text, indent):
        found = re.compile(_BUTTON).finditer(row.text, *buttons.span())
        choices = [f"{cursor(one.start())}{n}. {one[0]}" for n, one in enumerate(found, 1)]
        return [*choices, "", f"  {row.text[buttons.end() :].strip()}"]
    return [row.text]
