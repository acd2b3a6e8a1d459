"""Following a job's log across dropped connections."""

from collections.abc import Callable

import msgspec

from controller.link.connection import Connection
from controller.link.reconnecting import Reconnector
from node_agent.protocol.frames import Data, Event
from node_agent.protocol.logs import Follow, LogEnd, LogLines


def follow(connection: Connection, request: Follow, on_lines: Callable[[LogLines], None]) -> LogEnd:
    """Pass the log's lines to `on_lines` until the job ends, reconnecting as often as needed."""
    reconnector = Reconnector(connection, longest_pause_seconds=15)

    def take(frame: Data | Event) -> None:
        if isinstance(frame, Event):
            reconnector.note_answer()
            update = msgspec.msgpack.decode(frame.body, type=LogLines)
            request.position = update.position
            on_lines(update)

    return reconnector.call(
        lambda: connection.call(request, take), is_known=lambda: request.position is not None
    )
