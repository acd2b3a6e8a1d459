"""What the queue needs to know of a kind of work."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from node_agent.jobs.registry import Job
from node_agent.queue.batches import Batch, Ending
from node_agent.queue.entries import Entry

if TYPE_CHECKING:
    from node_agent.queue.room import Room

# Takes back what an abandoned launch of any kind had made.
UndoSteps = Callable[[Job], None]


class Kind(ABC):
    """`status` calls `ending`, so import what only the other methods need inside them."""

    # Whether `status` shows a sweep of these as one row, or each started point by itself.
    is_summarised = True
    # Whether `ending` can change while the job runs on, so that the queue must keep looking.
    ends_silently = False

    @abstractmethod
    def obstacle(self, entry: Entry, room: "Room") -> str | None:
        """Return why the entry cannot start now, or None if it is worth trying.

        Set `room.needs_polling` if the obstacle can go without one of our jobs ending.
        """

    @abstractmethod
    def start(self, entry: Entry, undo_steps: UndoSteps) -> Job:
        """Start the entry under `entry.operation_id`. This runs in a thread, and may be slow.

        After an error with the exit code FULL the entry waits again. Most others fail the attempt.
        """

    @abstractmethod
    def ending(self, job: Job) -> Ending | None:
        """Return how the job's work ended, or None if it has not. This changes nothing."""

    def release(self, batch: Batch) -> None:  # noqa: B027 - most kinds hold nothing
        """Let go of whatever was kept for a batch that `gc` is removing. Safe to repeat."""
