"""The list of choices in an agent's dialog, and which of them an answer means."""

import re

from msgspec import Struct

from node_agent.protocol.answers import NO_SUCH_CHOICE
from node_agent.protocol.errors import OrcaError
from node_agent.workers.agents import screens

_CURSOR = r"\s*[\u276f\u203a>] "
_NUMBERED = r"(\d+)\. +(\[.\] +)?(.*)"
_YES = r"(yes|trust|allow|approve|accept)\b"
_NO = r"(no|don't|back|cancel|deny|reject|exit|quit)\b"
_LONGEST_BODY_LINES = 40
# A plain "yes" allows this once. It never picks a choice that allows more.
_ALLOWS_MORE = r"ask again|always|\bauto|bypass|\ball\b|this session|clear context"


class MenuStyle(Struct, frozen=True):
    """What is particular to one agent's dialogs. The patterns match the start of a text."""

    # The first line of a dialog, if no rule parts it from the conversation above.
    heading: str | None = None
    # The choice that takes an answer in the user's own words, and the keys that open its field.
    own_words: str | None = None
    open_own_words: tuple[str, ...] = ()
    # The keys that close that field again, in a list of check boxes.
    close_own_words: tuple[str, ...] = ()
    # Found anywhere in a dialog that has no choices, only a field for text.
    text_field: str | None = None
    # The choice that sends off a form whose questions have all been answered; or, found anywhere
    # in it, the page on which Enter does that.
    submit_form: str | None = None
    review_page: str | None = None
    # The first choice of a menu in which Left and Right move the cursor.
    side_by_side: str | None = None
    # The key that ticks a box; and the one that ends the list, if no button below it does.
    tick: str = "Space"
    finish_ticking: str | None = None
    # The choice that repeats a request that met a rate limit.
    retry_after_limit: str | None = None
    # For so long after it has shown the effect of one key, the agent may drop the next.
    deaf_seconds: float = 0


class MenuItem(Struct):
    label: str
    # None unless the dialog takes several choices.
    is_ticked: bool | None = None


class Menu(Struct):
    # The paragraph above the choices.
    prompt: str
    # The lines between the last rule and the choices, which end with `prompt`.
    above: list[str]
    choices: list[MenuItem]
    # The index under the cursor. `len(choices)` is the button below a list of check boxes.
    cursor: int

    @property
    def takes_several(self) -> bool:
        return self.choices[0].is_ticked is not None

    def body(self, style: MenuStyle) -> list[str]:
        """Return the dialog's own lines above the choices, which say what it is about."""
        headings = [style.heading and re.match(style.heading, line) for line in self.above]
        start = max((at for at, heading in enumerate(headings) if heading), default=0)
        return self.above[start:][-_LONGEST_BODY_LINES:]

    def find(self, pattern: str | None) -> list[int]:
        """Return the index of each choice whose label starts with `pattern`."""
        labels = enumerate(choice.label for choice in self.choices)
        return [at for at, label in labels if pattern and re.match(pattern, label, re.IGNORECASE)]


class MenuAnswer(Struct):
    """What to do in a menu. `own_words` go into the choice; a `message` follows the dialog."""

    indexes: list[int]
    own_words: str | None = None
    message: str | None = None


def read(screen: str) -> Menu | None:
    """Return the lowest menu on the screen. The caller has checked that a dialog is open."""
    rows = screens.rows(screen)
    marks = [(at, mark) for at, row in enumerate(rows) if (mark := re.match(_CURSOR, row))]
    if not marks:
        return None
    cursor_row, column = marks[-1][0], marks[-1][1].end()
    # The rows whose text starts where the cursor's does. A description is indented further.
    aligned = {
        at: row[column:]
        for at, row in enumerate(rows)
        if row[column : column + 1].strip() and (at == cursor_row or not row[:column].strip())
    }
    choices = _numbered(aligned)
    is_on_button = any(choice.is_ticked is not None for choice in choices.values())
    if cursor_row not in choices and not is_on_button:
        choices = _unnumbered(aligned, cursor_row)
    if len(choices) < 2:
        return None
    cursor = sum(at < cursor_row for at in choices)
    above = [line.strip() for line in screens.sections("\n".join(rows[: min(choices)]))[-1]]
    return Menu(_paragraph_above(rows, min(choices)), above, list(choices.values()), cursor)


def _numbered(aligned: dict[int, str]) -> dict[int, MenuItem]:
    """Return the last list that counts up from 1, by row."""
    found: dict[int, MenuItem] = {}
    for at, text in aligned.items():
        if match := re.match(_NUMBERED, text):
            number, box, rest = match.groups()
            if number == "1":
                found = {}
            if int(number) == len(found) + 1:
                # Codex puts a choice's description on the same row, after a gap.
                found[at] = MenuItem(rest.split("  ")[0], box[1] != " " if box else None)
    return found


def _unnumbered(aligned: dict[int, str], cursor_row: int) -> dict[int, MenuItem]:
    """Return the unbroken run of aligned rows around the cursor, by row."""
    # A numbered list that does not start at 1 has scrolled, so its numbers cannot be trusted.
    if re.match(_NUMBERED, aligned.get(cursor_row, "")):
        return {}
    at = cursor_row
    while at - 1 in aligned:
        at -= 1
    found = {}
    while at in aligned:
        found[at] = MenuItem(aligned[at])
        at += 1
    return found


def _paragraph_above(rows: list[str], at: int) -> str:
    above = "\n".join(row.strip(screens.DECORATION) for row in rows[:at])
    return above.rstrip().rpartition("\n\n")[2].strip()


def select(menu: Menu, answer: str, style: MenuStyle, *, takes_messages: bool) -> MenuAnswer:
    """Work out what `answer` means in this menu, or raise NO_SUCH_CHOICE."""
    word = answer.strip().lower()
    own_words = menu.find(style.own_words)
    if re.fullmatch(r"[0-9]{1,9}([ ,]+[0-9]{1,9})*", word):
        indexes = sorted({int(number) - 1 for number in re.findall(r"\d+", word)})
        if not all(0 <= at < len(menu.choices) for at in indexes):
            raise _refusal(menu, f"there is no choice {word[:40]}")
        if len(indexes) > 1 and not menu.takes_several:
            raise _refusal(menu, "this dialog takes only one choice")
        if set(indexes) & set(own_words) and not style.open_own_words:
            raise _refusal(menu, "that choice takes text, so give the text as the answer")
        return MenuAnswer(indexes)
    if named := [at for at, choice in enumerate(menu.choices) if choice.label.lower() == word]:
        return MenuAnswer(named[:1])
    word = {"y": "yes", "n": "no"}.get(word, word)
    if own_words:  # A question of the agent's own, whose labels may begin with any word.
        meant = menu.find(rf"{word}\b") if word in ("yes", "no") else []
        if len(meant) > 1:
            raise _refusal(menu, f"several choices say {word}")
        return MenuAnswer(meant) if meant else MenuAnswer(own_words[-1:], own_words=answer)
    declining = menu.find(_NO)[:1]
    if word == "yes":
        wider = menu.find(f".*({_ALLOWS_MORE})")
        if allowing := [at for at in menu.find(_YES) if at not in wider]:
            return MenuAnswer(allowing[:1])
    elif word == "no" and declining:
        return MenuAnswer(declining)
    elif declining and takes_messages:
        return MenuAnswer(declining, message=answer)
    raise _refusal(menu, f"{answer[:40]!r} is not one of the choices")


def _refusal(menu: Menu, why: str) -> OrcaError:
    listed = "; ".join(f"{at}. {choice.label}" for at, choice in enumerate(menu.choices, 1))
    return NO_SUCH_CHOICE(f"nothing was answered: {why}", f"Answer with a number: {listed}")
