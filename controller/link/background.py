"""Running one piece of work on another thread, while the caller goes on with the next."""

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Start `work`. Return a function that waits for it, and returns or raises as it did."""
    results: list[T] = []
    background = Background()
    background.start(lambda: results.append(work()))

    def result() -> T:
        background.wait()
        return results[0]

    return result


class Background:
    """Does its work in the order given. An interrupted caller does not have to wait for it."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None

    def start(self, work: Callable[[], None]) -> None:
        """Wait for the earlier work, and then start this."""
        self.wait()
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Wait for the work in progress, and raise what it raised."""
        if self._thread:
            self._thread.join()
        if self._error:
            raise self._error

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self._error = error
