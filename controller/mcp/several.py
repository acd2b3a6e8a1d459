"""Tools that take one `session`, or several `sessions`."""

from typing import Any

from controller.client.node import Node
from controller.fleet.fleet import Fleet
from controller.fleet.results import Results
from controller.mcp import compact
from controller.mcp.tool import with_failure
from node_agent.protocol.errors import USAGE
from node_agent.protocol.sessions import as_list


def named(session: str | None, sessions: list[str] | None) -> list[str]:
    """Return all that the two arguments name, which must be something."""
    words = as_list([*as_list(session), *as_list(sessions)])
    if not words:
        raise USAGE("session is missing", "Give session, or a list as sessions.")
    return words


def node_of(fleet: Fleet, session: str) -> Node:
    return fleet.node(fleet.locate(session)[0].node)


def reply(results: Results[Any]) -> object:
    """Return every session's reply. With any failure, it is a tool error that still has them."""
    fields: dict[str, object] = {"sessions": list(map(compact.without_blanks, results.sessions))}
    if not results.failures:
        return fields
    error = results.failures[0].error()
    error.message = f"{results.failures[0].session}: {error.message}"
    return with_failure(fields | {"failures": results.failures}, error)
