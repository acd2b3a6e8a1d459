"""The layout that the agents' interfaces share: sections between rules, a panel on the right."""

import re

_RULE = r"─{3}.*─$"
_RULE_BESIDE_PANEL = r"(?m)^─{10}.*─│"
_DECORATION = " ─╌▔"


def sections(screen: str) -> list[list[str]]:
    """The lines that say something, top to bottom, parted where a rule crosses the screen."""
    beside_panel = re.search(_RULE_BESIDE_PANEL, screen)
    found: list[list[str]] = [[]]
    for whole in screen.splitlines():
        line = (whole.rpartition("│")[0] or whole if beside_panel else whole).rstrip()
        if re.match(_RULE, line):
            found.append([])
        elif line.strip(_DECORATION):
            found[-1].append(line)
    return found


def input_box(screen: str) -> str:
    """The text that is not yet submitted, between the last two rules; with none, all the text."""
    parts = sections(screen)
    return "\n".join(parts[-2]) if len(parts) > 2 else words(screen)


def words(screen: str) -> str:
    return "\n".join(line for section in sections(screen) for line in section)
