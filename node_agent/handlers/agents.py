"""Talking to a worker's agent."""

from node_agent.events import recording
from node_agent.jobs import lookup, runners
from node_agent.protocol.agents import Attach, Attachment, Send, Sent, check_message
from node_agent.system.context import Context
from node_agent.workers import send as sending


def send(request: Send, context: Context) -> Sent:
    check_message(request.text, request.keys)
    job = lookup.require_ours(request.session, context.settings)
    with recording.before_and_after(job):
        return sending.send(job, request, context)


def attach(request: Attach, context: Context) -> Attachment:
    return Attachment(
        runners.terminal_of(lookup.require_ours(request.session, context.settings)).attach_argv()
    )
