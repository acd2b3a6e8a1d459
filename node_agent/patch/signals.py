"""Holding off the signals that ask a process to end, so that it ends with a whole tree."""

import errno
import signal
from types import FrameType

_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class HeldSignals:
    """Within this block a signal only takes effect at `check`, and asks no more than that."""

    def __enter__(self) -> "HeldSignals":
        self._received: int | None = None
        self._previous = {number: signal.signal(number, self._note) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def check(self) -> None:
        if self._received is not None:
            raise OSError(errno.EINTR, f"interrupted by {signal.Signals(self._received).name}")

    def _note(self, number: int, _: FrameType | None) -> None:
        self._received = number
