"""Answering the question that a worker's agent has asked."""

from node_agent.events import recording
from node_agent.protocol.agents import check_message
from node_agent.protocol.answers import Answer, Answered
from node_agent.system.context import Context
from node_agent.workers import answer as answering
from node_agent.workers.results import work


def answer(request: Answer, context: Context) -> Answered:
    check_message(request.answer, [])
    job, _ = work.find_worker(request.session)
    with recording.before_and_after(job):
        return answering.answer(job, request, context)
