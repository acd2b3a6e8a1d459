"""Waiting for room by trying again. There is no queue server, and so no order of arrival."""

import os
import re
import time
from collections.abc import Callable
from typing import TypeVar

from controller.link.connection import Notify
from node_agent.protocol.errors import USAGE, Exit, OrcaError

R = TypeVar("R")

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 10.0


def queued(attempt: Callable[[], R], seconds: float, notify: Notify) -> R:
    """Repeat `attempt` for up to `seconds`, as long as it is refused with 4 or 75."""
    if not seconds >= 0:
        raise USAGE(f"{seconds} is not a number of seconds to queue")
    deadline, pause, reason = time.monotonic() + seconds, _FIRST_PAUSE_SECONDS, None
    while True:
        try:
            return attempt()
        except OrcaError as error:
            if not seconds or error.exit_code not in (Exit.FULL, Exit.PM_FULL):
                raise
            if (left := deadline - time.monotonic()) <= 0:
                error.message += f" (after {seconds:.0f} s in the queue)"
                raise
            if reason != (reason := _without_readings(error.message)):
                notify(f"queued for up to {left:.0f} s: {error.message}")
        # Controllers that were refused together should not all come back together.
        time.sleep(min(pause * (0.75 + os.urandom(1)[0] / 512), left))
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)


def _without_readings(message: str) -> str:
    return re.sub(r"\b[\d.]+\b", "", message)
