"""Redrawing Gemini CLI's screen in the layout that `screens` and `menus` read.

A dialog is a frame at the foot of the screen, in place of the input box. It marks its selected
choice with a dot.
"""

import re

from node_agent.workers.agents import screens

# A dialog keeps this much of its frame, by which its `BackendSpec` knows it.
_DIALOG_FOOT = "╰─╯"
_SCROLLBAR = r"[ █▄▀]+$"
_PROMPT = r" ?[>!*]( |$)"
_TAKES_KEYS = r"(?i)● |\b(enter|esc) to "
# Below a dialog there may be a hint. The input box, with what surrounds it, takes more lines.
_HINT_LINES = 2
_STATUS_LINES = 6


def redrawn(screen: str) -> str:
    rows = [re.sub(_SCROLLBAR, "", row) for row in screen.splitlines()]
    if frame := _dialog_frame(rows):
        inside = [_unframed(row) for row in rows[frame.start : frame.stop]]
        lines = [*rows[: max(frame.start - 1, 0)], screens.RULE, *inside, _DIALOG_FOOT]
    elif prompts := [at for at, row in enumerate(rows) if re.match(_PROMPT, row)]:
        box = [row for row in rows[prompts[-1] :] if row.strip(screens.DECORATION)]
        lines = [*rows[: prompts[-1]], screens.RULE, *box, screens.RULE]
    else:
        lines = rows
    return "\n".join(lines).strip("\n")


def has_input_box(redrawn_screen: str) -> bool:
    return redrawn_screen.endswith(screens.RULE)


def is_busy(redrawn_screen: str) -> bool:
    """Return whether the line above the input box says that a turn is under way."""
    return any("(esc to cancel" in line for line in _above_box(redrawn_screen)[-_STATUS_LINES:])


def has_resumed(redrawn_screen: str) -> bool:
    """Return whether an earlier conversation is on the screen, and is no longer being loaded."""
    above = _above_box(redrawn_screen)
    is_loading = any("Resuming session..." in line for line in above[-_STATUS_LINES:])
    return not is_loading and any(line.startswith(("✦ ", " > ")) for line in above)


def _above_box(redrawn_screen: str) -> list[str]:
    return [line for section in screens.sections(redrawn_screen)[:-2] for line in section]


def _dialog_frame(rows: list[str]) -> range | None:
    """Return the rows inside the dialog's frame, whose top or foot may be off the screen."""
    end = max((at for at, row in enumerate(rows) if re.match(" ?╰", row)), default=0)
    if rows and re.match(" ?│", rows[-1]):
        end = len(rows)
    below = list(filter(None, rows[end + 1 :]))
    if len(below) > _HINT_LINES or any(re.match(_PROMPT, row) for row in below):
        return None
    start = max((at + 1 for at in range(end) if re.match(" ?╭", rows[at])), default=0)
    return range(start, end) if re.search(_TAKES_KEYS, "\n".join(rows[start:end])) else None


def _unframed(row: str) -> str:
    text = re.sub(r"^ ?│ ?| *│$", "", row)
    # A frame around a command or a diff; or a form's tabs, which change as an answer is typed.
    if re.fullmatch(r" *[╭╰]─*[╮╯]|← .* Review →", text):
        return ""
    if text.startswith("? Shell "):  # The command follows in full.
        return "Shell"
    # Such text is indented, so that none of it can pass for a choice.
    text = re.sub(r"^│(.*?) *│$", r"    \1", text)
    # The button below check boxes has no number, and so lies one column further right.
    return re.sub(r"^( *)● ", r"\1> ", re.sub(r"^([● ] ) (Done)$", r"\1\2", text))
