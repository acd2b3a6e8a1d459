"""Runs one function for many nodes at once, with a thread for each node."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Generic, TypeVar

from node_agent.protocol.errors import OrcaError

C = TypeVar("C")
R = TypeVar("R")
# Opens a client for the named node. A client's class is such a function.
Connect = Callable[[str], AbstractContextManager[C]]

_DESCRIPTORS_PER_NODE = 8


class Fan(Generic[R]):
    """Starts `work` for every name. Iterating yields each name with its result or its error.

    Results come in the order in which they finish. The threads are daemons, so work that nobody
    waits for does not keep the process alive.
    """

    def __init__(self, names: Sequence[str], work: Callable[[str], R]) -> None:
        from queue import SimpleQueue

        self.pending = list(names)
        self._ended: SimpleQueue[tuple[str, R | BaseException]] = SimpleQueue()
        _allow_descriptors(len(names) * _DESCRIPTORS_PER_NODE + 100)
        # Starting a thread waits until it runs. Beside busy ones, the last would start very late.
        self._all_started = threading.Event()
        try:
            for name in names:
                threading.Thread(target=self._run, args=(name, work), daemon=True).start()
        finally:
            self._all_started.set()

    def __iter__(self) -> Iterator[tuple[str, R | OrcaError]]:
        while ended := self.next():
            yield ended

    def next(self, timeout: float | None = None) -> tuple[str, R | OrcaError] | None:
        """Return the next name and result, or None if all have finished or `timeout` passes."""
        from queue import Empty

        if not self.pending:
            return None
        try:
            name, outcome = self._ended.get(timeout=timeout and max(timeout, 0))
        except Empty:
            return None
        self.pending.remove(name)
        if not isinstance(outcome, BaseException):
            return name, outcome
        if not isinstance(outcome, Exception):
            raise outcome
        from node_agent.system import failures

        return name, failures.explain(outcome)

    def _run(self, name: str, work: Callable[[str], R]) -> None:
        self._all_started.wait()
        try:
            self._ended.put((name, work(name)))
        except BaseException as error:
            self._ended.put((name, error))


def _allow_descriptors(count: int) -> None:
    """Raise the limit on open files. macOS starts with 256, which fifty nodes would use up."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        with suppress(OSError, ValueError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (min(count, hard) if hard > 0 else count, hard)
            )
