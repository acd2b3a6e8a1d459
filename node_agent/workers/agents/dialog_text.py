"""What a dialog on the screen asks, and whether it is the one that we knew of."""

import re

from node_agent.workers.agents.menus import Menu, MenuStyle

# The agents wrap lines to the terminal's width, and put frames and marks around them.
_LAYOUT = r"[\s$()│✔☐☒]+"
# Less than what is kept of a screen.
_COMPARED_CHARACTERS = 1500


def question_of(menu: Menu, style: MenuStyle) -> str:
    """Return what the dialog asks; with its choices, if it is a question of the agent's own."""
    if own_words := menu.find(style.own_words):
        labels = " / ".join(choice.label for choice in menu.choices[: own_words[-1]])
        return f"{menu.prompt} ({labels})"
    return "\n".join(menu.body(style)) or "A dialog is open."


def is_on(earlier_screen: str, menu: Menu, style: MenuStyle) -> bool:
    """Return whether an earlier screen showed this same dialog."""
    body = _squeezed("".join(menu.body(style)))[-_COMPARED_CHARACTERS:]
    # The first choice follows, so that a longer command with the same start does not match.
    first = re.escape(_squeezed(menu.choices[0].label)[:1])
    pattern = rf"{re.escape(body)}\W?(1\.|{first})"
    return re.search(pattern, _squeezed(earlier_screen)) is not None


def is_about(question: str, menu: Menu, style: MenuStyle) -> bool:
    """Return whether the dialog is surely the one that a hook reported as `question`."""
    if menu.find(style.own_words):
        return _squeezed(menu.prompt) in _squeezed(question)
    tool, _, subject = question.removeprefix("Allow ").partition(": ")
    wanted = (_squeezed(subject), _squeezed(tool + subject))
    lines = [_squeezed(line) for line in menu.body(style)]
    runs = (lines[start:end] for end in range(len(lines) + 1) for start in range(end))
    return any("".join(run) in wanted for run in runs)


def _squeezed(text: str) -> str:
    return re.sub(_LAYOUT, "", text)
