"""`--queue SECONDS`: retrying while the node is full. Callers are served in no particular order."""

import re
from collections.abc import Callable
from typing import TypeVar

from controller.link.connection import Notify
from controller.link.retry import Backoff, retry
from node_agent.protocol.errors import USAGE, Exit, OrcaError

R = TypeVar("R")


def queued(attempt: Callable[[], R], seconds: float, notify: Notify) -> R:
    """Repeat `attempt` for up to `seconds`, as long as it is refused for lack of room."""
    if not seconds >= 0:
        raise USAGE(f"{seconds} is not a number of seconds to queue")
    pauses = Backoff(1, 10, factor=1.5, seconds=seconds)
    reported = None

    def report_new_reason(error: OrcaError) -> None:
        nonlocal reported
        if reported != (reported := _without_numbers(error.message)):
            notify(f"queued for up to {pauses.seconds_left():.0f} s: {error.message}")

    try:
        return retry(attempt, pauses, when=_is_full, on_retry=report_new_reason)
    except OrcaError as error:
        if seconds and _is_full(error):
            error.message += f" (after {seconds:.0f} s in the queue)"
        raise


def _is_full(error: OrcaError) -> bool:
    return error.exit_code in (Exit.FULL, Exit.PM_FULL)


def _without_numbers(message: str) -> str:
    """Remove the numbers, since a load or a free size that has changed is not a new reason."""
    return re.sub(r"\b[\d.]+\b", "", message)
