"""The words for a provider's quota."""

import time

from controller.tables.layout import duration
from node_agent.protocol.review import QuotaWindow


def describe_window(window: QuotaWindow) -> str:
    length = f" of {duration(window.minutes * 60)}" if window.minutes else ""
    left = None if window.resets_at is None else window.resets_at - time.time()
    reset = (
        "" if left is None else f" (resets in {duration(left)})" if left > 0 else " (since reset)"
    )
    return f"{window.used_percent:.0f}%{length}{reset}"
