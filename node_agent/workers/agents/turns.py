"""The start and the end of an agent's turn, whether a hook or the transcript tells of them."""

import re

from node_agent.jobs.registry import Job
from node_agent.workers.agents import secrets
from node_agent.workers.agents.state import State

# A question mark that ends a sentence, as one in a URL or in `a?.b` does not.
_QUESTION_MARK = r"""(?<=\S)\?[*_)"']*(?!\S)|[\uff1f\u061f]"""
_CODE = r"(?s)```.*?```|`[^`\n]*`"
# How near to the end a question must be. Its list of choices may follow it.
_CLOSING_CHARACTERS = 1000


def begin(known: State, turn: str | None) -> None:
    known.become("working")
    known.turn = turn
    known.closing_question, known.background_tasks = None, []


def record_reply(job: Job, known: State, text: str) -> None:
    known.last_message = secrets.fit_to_show(job, text)
    # Keys are hidden before the text is cut, since half of a key would not be recognised.
    known.closing_question = closing_question(secrets.fit_to_show(job, text, limit=None))


def closing_question(text: str) -> str | None:
    """Return a reply from the line of its last question on, or None if it ends without one."""
    prose = re.sub(_CODE, lambda code: "x" * len(code[0]), text)
    ending = slice(-_CLOSING_CHARACTERS, None)
    marks = list(re.finditer(_QUESTION_MARK, prose[ending]))
    if not marks:
        return None
    closing = text[ending]
    return closing[closing.rfind("\n", 0, marks[-1].start()) + 1 :].strip()
