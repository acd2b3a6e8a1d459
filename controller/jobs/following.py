"""Follows a job's log across dropped links."""

import time
from collections.abc import Callable

import msgspec

from controller.link.connection import Connection
from node_agent.protocol.errors import UNREACHABLE, OrcaError
from node_agent.protocol.frames import Data, Event
from node_agent.protocol.logs import Follow, LogEnd, LogLines

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 15


def follow(connection: Connection, request: Follow, on_lines: Callable[[LogLines], None]) -> LogEnd:
    pause = 0.0

    def take(frame: Data | Event) -> None:
        nonlocal pause
        if isinstance(frame, Event):
            if pause:
                connection.notify(f"{connection.endpoint.name} is back")
                pause = 0.0
            update = msgspec.msgpack.decode(frame.body, type=LogLines)
            request.position = update.position
            on_lines(update)

    while True:
        try:
            return connection.call(request, take)
        except OrcaError as error:
            # A node that never answered may be a mistyped name, which no patience would mend.
            if not UNREACHABLE.matches(error) or request.position is None:
                raise
            if not pause:
                connection.notify(f"{error.message}; trying again until it is back")
        pause = min(2 * pause or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        time.sleep(pause)
