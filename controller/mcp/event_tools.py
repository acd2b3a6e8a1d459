"""The tool for the fleet's events."""

import time
from collections import deque
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta

from controller.fleet.fleet import Fleet
from controller.mcp import compact
from controller.mcp.tool import Effect, tool
from node_agent.protocol.events import FleetEvent


@tool(
    Effect.LOOKS,
    since="The cursor of an earlier reply, or now.",
    limit="The most events.",
    timeout_seconds="If there is none yet, wait this long for one.",
)
def orca_events(
    fleet: Fleet,
    since: str | None = None,
    limit: Annotated[int, Meta(ge=1, le=500)] = 30,
    timeout_seconds: Annotated[float, Meta(ge=0, le=86400)] = 0,
) -> object:
    """List what has happened on the nodes: the latest events, or the next ones after since."""
    deadline = time.monotonic() + timeout_seconds
    with fleet.events(since) as stream:
        # One more than the limit shows whether there are more.
        found = list(islice(stream, limit + 1) if since else deque(stream, limit + 1))
        cursor = stream.cursor
    if len(found) > limit:
        cut = {"cursor": found[-2].cursor, "more": True} if since else {"more_before": True}
        return _reply(found[:-1] if since else found[1:], cursor) | cut
    if timeout_seconds and all(event.kind == "node_down" for event in found):
        known_down = {event.node for event in found}
        with fleet.events(cursor, follow=True) as stream:
            while event := stream.get(deadline - time.monotonic()):
                was_down = event.node in known_down
                if event.kind != ("node_down" if was_down else "node_up"):
                    return _reply([*found, event], event.cursor)
    return _reply(found, cursor)


def _reply(events: list[FleetEvent], cursor: str) -> dict[str, Any]:
    return {"events": list(map(_brief, events)), "cursor": cursor}


def _brief(event: FleetEvent) -> dict[str, Any]:
    fields = compact.without_blanks(event)
    if event.needs_you:
        fields["needs_you"] = event.needs_you.reason  # Its message is the event's own.
    return {name: value for name, value in fields.items() if name not in ("cursor", "notable")}
