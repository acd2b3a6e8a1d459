"""Keeping a long call going through an outage, for `logs -f` and `wait`."""

from collections.abc import Callable
from typing import TypeVar

from controller.link.connection import Connection
from controller.link.retry import Backoff, retry
from node_agent.protocol.errors import UNREACHABLE, OrcaError

R = TypeVar("R")

_FIRST_PAUSE_SECONDS = 0.2


class Reconnector:
    """Retries while a node is unreachable, and tells the user when it goes and when it is back."""

    def __init__(self, connection: Connection, longest_pause_seconds: float) -> None:
        self.is_down = False
        self._connection = connection
        self._pauses = Backoff(_FIRST_PAUSE_SECONDS, longest_pause_seconds)

    def call(self, attempt: Callable[[], R], is_known: Callable[[], bool]) -> R:
        """Repeat `attempt` until it gets through, if `is_known` says that the node has the job.

        A node that has never answered may be a mistyped name, which retrying would not fix.
        """
        return retry(
            attempt,
            self._pauses,
            when=lambda error: UNREACHABLE.matches(error) and is_known(),
            on_retry=self._note_down,
            sleep=self._connection.cancelled.wait,
        )

    def note_answer(self) -> None:
        """Record that the node has answered, which ends an outage."""
        if self.is_down:
            self._connection.notify(f"{self._connection.endpoint.name} is back")
            self.is_down = False
            self._pauses.reset()

    def _note_down(self, error: OrcaError) -> None:
        if not self.is_down:
            self._connection.notify(f"{error.message}; trying again until it is back")
            self.is_down = True
