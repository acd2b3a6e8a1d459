"""Running blocking calls off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from node_agent.system import failures

R = TypeVar("R")


def in_thread(work: Callable[[], R]) -> asyncio.Future[R]:
    """Start `work` in a thread of its own. The result is its value, or an OrcaError.

    Textual's thread workers come from a small pool, which calls to a few dead nodes would fill,
    and for which Python waits when it exits. A daemon thread does neither.
    """
    result: Future[R] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(failures.explain(error))

    threading.Thread(target=run, daemon=True).start()
    awaited = asyncio.wrap_future(result)
    # The caller may have moved on, and asyncio prints a failure that nobody has looked at.
    awaited.add_done_callback(lambda done: done.cancelled() or done.exception())
    return awaited
