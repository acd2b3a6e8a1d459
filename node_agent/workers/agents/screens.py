"""The layout that the agents' interfaces share: sections between rules, a panel on the right."""

import re

_RULE = r"─{3}.*─$"
_RULE_BESIDE_PANEL = r"(?m)^─{10}.*─│"
# What a backend puts between sections when it redraws its agent's screen in this layout.
RULE = "─" * 20
DECORATION = " ─╌▔"


def rows(screen: str) -> list[str]:
    """Return the screen's lines, without any panel on the right."""
    lines = screen.splitlines()
    if re.search(_RULE_BESIDE_PANEL, screen):
        lines = [line.rpartition("│")[0] or line for line in lines]
    return [line.rstrip() for line in lines]


def unframed(screen: str) -> str:
    """Take the frames off an unknown agent's dialogs, and draw a dot as the usual cursor."""
    screen = re.sub(r"(?m)^ *╭─+╮$", RULE, screen)
    screen = re.sub(r"(?m)^ *(?:│(.*?) *│|╰─+╯)$", r"\1", screen)
    return re.sub(r"(?m)^( *)● (?=\d+\. )", r"\1> ", screen)


def sections(screen: str) -> list[list[str]]:
    """The lines that say something, top to bottom, parted where a rule crosses the screen."""
    found: list[list[str]] = [[]]
    for line in rows(screen):
        if re.match(_RULE, line):
            found.append([])
        elif line.strip(DECORATION):
            found[-1].append(line)
    return found


def input_box(screen: str) -> str:
    """The text that is not yet submitted, between the last two rules; with none, all the text."""
    parts = sections(screen)
    return "\n".join(parts[-2]) if len(parts) > 2 else words(screen)


def questions(screen: str) -> list[str]:
    """The lines that ask something, top to bottom, each up to its question mark."""
    parts = (line.partition("?") for line in words(screen).splitlines())
    return [f"{asked.strip()}?" for asked, mark, _ in parts if mark and asked[-1:].isalnum()]


def is_drawn(screen: str) -> bool:
    """Whether the program has shown anything. The line that heads a job's log does not count."""
    return bool(re.sub(r"(?m)^\[remote-fleet\] .*", "", screen).strip())


def words(screen: str) -> str:
    return "\n".join(line for section in sections(screen) for line in section)
