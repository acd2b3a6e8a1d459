"""Telling the user when tmux keeps the task from being typed, which no command would see."""

from collections.abc import Iterator
from contextlib import contextmanager

from node_agent.jobs.registry import Job
from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.jobs import NO_TERMINAL
from node_agent.workers.agents import state

_PREFIX = "The task cannot be typed: "
# A single failure may be no more than a busy machine.
_TOLERATED = 2
_RETRY_SECONDS = 15


def is_reported(known: state.State) -> bool:
    return known.activity == "needs_input" and (known.question or "").startswith(_PREFIX)


class TmuxFaults:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._count = 0

    @contextmanager
    def reported(self) -> Iterator[None]:
        """Make repeated failures of the block the worker's question, and retry now and then."""
        if self._count > _TOLERATED:
            with state.change(self._job) as known:
                if is_reported(known) and known.age() > _RETRY_SECONDS:
                    known.become("starting")
        try:
            yield
        except OrcaError as error:
            if TOOL_FAILED.matches(error) or NO_TERMINAL.matches(error):
                self._note(error)
            raise

    def _note(self, error: OrcaError) -> None:
        self._count += 1
        if self._count > _TOLERATED:
            with state.change(self._job) as known:
                if not known.task_delivered:
                    known.become("needs_input")
                    known.question = f"{_PREFIX}{error.message}. {error.hint}"
