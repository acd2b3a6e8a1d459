"""Which choice of a dialog an answer means."""

import pytest

from controller import OrcaError
from node_agent.workers.agents import menus
from node_agent.workers.agents.menus import MenuAnswer, MenuStyle

STYLE = MenuStyle(own_words="Type something")
PLAN = ["Yes, and bypass permissions", "Yes, auto-accept edits", "Yes, approve each", "No, go on"]
QUESTION = ["Trust the cache", "Back it up", "Type something else"]


def select(labels, answer):
    rows = [f"{'>' if at == 1 else ' '} {at}. {label}" for at, label in enumerate(labels, 1)]
    screen = "\n".join(["> an earlier message", "  1. a list", "  2. in it", "", "Go on?", *rows])
    menu = menus.read(screen)
    assert (menu.prompt, [choice.label for choice in menu.choices]) == ("Go on?", labels)
    return menus.select(menu, answer, STYLE, takes_messages=True)


@pytest.mark.parametrize(
    ("labels", "answer", "meant"),
    [
        (PLAN, " Yes ", MenuAnswer([2])),
        (PLAN, "n", MenuAnswer([3])),
        (PLAN, "yes, auto-accept edits", MenuAnswer([1])),
        (PLAN, "Yes, but test it", MenuAnswer([3], message="Yes, but test it")),
        (QUESTION, "yes", MenuAnswer([2], own_words="yes")),
        (QUESTION, "no", MenuAnswer([2], own_words="no")),
        (QUESTION, "back it up", MenuAnswer([1])),
    ],
)
def test_an_answer_means_one_choice(labels, answer, meant):
    assert select(labels, answer) == meant


@pytest.mark.parametrize(
    ("labels", "answer"),
    [
        (["Yes, and don't ask again", "No"], "yes"),
        (["Yes, now", "Yes, later", "Type something else"], "yes"),
        (PLAN, "0"),
        (PLAN, "1,2"),
        (QUESTION, "3"),
    ],
)
def test_an_answer_that_could_be_misread_is_refused_with_the_choices(labels, answer):
    with pytest.raises(OrcaError) as refused:
        select(labels, answer)
    assert f"1. {labels[0]}" in refused.value.hint
