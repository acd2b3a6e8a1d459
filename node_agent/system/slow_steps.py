"""Telling the user what is going on, but only when a step turns out to be slow."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from node_agent.system.context import Context

_QUIET_SECONDS = 1.0


@contextmanager
def announced(notify: Callable[[str], None], text: str) -> Iterator[None]:
    """Call `notify(text)` if the block is still running after a second."""
    timer = threading.Timer(_QUIET_SECONDS, notify, [text])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        # The note must not arrive after the reply.
        timer.join()


def on_node(context: Context, text: str) -> AbstractContextManager[None]:
    """Like `announced`, for a step of a request: the text goes to whoever sent that."""
    return announced(lambda note: context.peer.note(note), text)
