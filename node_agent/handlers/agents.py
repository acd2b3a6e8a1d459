"""Talking to a worker's agent."""

from node_agent.jobs import lookup
from node_agent.jobs.terminal import Terminal
from node_agent.protocol.agents import Attach, Attachment, Send, Sent, check_message
from node_agent.system.context import Context
from node_agent.workers.agents import send as sending


def send(request: Send, context: Context) -> Sent:
    check_message(request.text, request.keys)
    return sending.send(lookup.require_ours(request.session, context.settings), request, context)


def attach(request: Attach, context: Context) -> Attachment:
    return Attachment(
        Terminal(lookup.require_ours(request.session, context.settings)).attach_argv()
    )
