"""The entry point of the process that advances the queue."""

import os

from node_agent.events import recording
from node_agent.handlers import recovery
from node_agent.queue import advancing


def advance() -> None:
    advancing.advance(recovery.undo_steps, recording)
    os._exit(0)
