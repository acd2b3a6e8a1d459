"""The one loop that repeats a failed call, and the pauses between its tries."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from node_agent.protocol.errors import OrcaError

R = TypeVar("R")


def retry(
    attempt: Callable[[], R],
    pauses: Iterable[float],
    *,
    when: Callable[[OrcaError], bool],
    on_retry: Callable[[OrcaError], None] | None = None,
    sleep: Callable[[float], object] = time.sleep,
) -> R:
    """Return what `attempt` returns, calling it again after each failure that `when` accepts.

    Each retry first calls `on_retry`, then sleeps for the next of `pauses`. When they run out,
    the last failure is raised.
    """
    remaining = iter(pauses)
    while True:
        try:
            return attempt()
        except OrcaError as error:
            if not when(error) or (pause := next(remaining, None)) is None:
                raise
            if on_retry:
                on_retry(error)
        sleep(pause)


class Backoff(Iterator[float]):
    """Pauses that grow by `factor` from `first` to `longest`, until `seconds` have passed."""

    def __init__(
        self, first: float, longest: float, *, factor: float = 2, seconds: float = math.inf
    ) -> None:
        self._first = self._pause = first
        self._longest = longest
        self._factor = factor
        self._deadline = time.monotonic() + seconds

    def __next__(self) -> float:
        if (left := self.seconds_left()) <= 0:
            raise StopIteration
        pause, self._pause = self._pause, min(self._pause * self._factor, self._longest)
        # Controllers that failed together should not all come back together.
        return min(pause * random_between(0.75, 1.25), left)

    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def reset(self) -> None:
        """Start again from the shortest pause."""
        self._pause = self._first


def random_between(low: float, high: float) -> float:
    """Return a random number without importing `random`, which would slow every command's start."""
    return low + (high - low) * os.urandom(1)[0] / 256
