"""Deferring termination signals, so that a patch is never left half applied by one."""

import errno
import signal
from types import FrameType

_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


class HeldSignals:
    """Within this block a signal only makes `check` raise. It does not end the process."""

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
