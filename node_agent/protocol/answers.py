"""Answering the question that a worker's agent has asked."""

from msgspec import Struct

from node_agent.protocol.agents import AgentActivity
from node_agent.protocol.config import Thresholds
from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request

QUESTION_NOT_OPEN = Code(
    "QUESTION_NOT_OPEN", Exit.REFUSED, "The worker has no open question, or it has another one."
)
NO_SUCH_CHOICE = Code(
    "NO_SUCH_CHOICE", Exit.REFUSED, "The answer is not one of the dialog's choices."
)


class Answered(Struct, kw_only=True):
    session: str
    # The question that was answered.
    question: str
    question_id: str
    # The labels of what was chosen in a dialog, and any text that the agent was given.
    chosen: list[str] = []
    text: str | None = None
    # Whether the agent was seen to take the answer.
    confirmed: bool
    # An earlier try had given this answer, so nothing was typed now.
    repeated: bool = False
    # What the agent does now. It may have its next question already.
    agent: AgentActivity


class Answer(Request[Answered], tag="answers.answer", kw_only=True):
    """Answer a worker's open question with yes, no, a choice's number or label, or free text."""

    session: str
    operation_id: str
    answer: str
    question_id: str | None = None
    # The limits in the PM's config, which a resting worker has to pass again.
    limits: Thresholds | None = None
    max_workers: int | None = None

    def deadline_seconds(self) -> float:
        return 400
