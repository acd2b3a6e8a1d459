"""Asking one node what some globs stand for."""

from collections.abc import Iterable, Sequence

from controller.link.connection import Connection
from controller.state import ledger
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import NO_SUCH_SESSION
from node_agent.protocol.sessions import (
    Matched,
    MatchGlobs,
    Patterns,
    Scope,
    Sessions,
    as_list,
    check_sessions,
    is_glob,
)

_WHAT_GLOBS_MATCH: dict[Scope, str] = {
    "recent": "what runs, waits, awaits cleanup or ended in the last 7 days",
    "unsuccessful": "jobs that failed or were stopped in the last 7 days",
    "open_workers": "workers that are not cleaned up",
    "workers": "workers that are not cleaned up, or ended in the last 7 days",
}


def match(connection: Connection, globs: list[str], scope: Scope) -> list[Matched]:
    found = connection.call(MatchGlobs(globs, scope))
    if scope == "open_workers":
        # An interrupted cleanup can leave only the ledger entry, and a repeat must find it.
        listed, patterns = {matched.session for matched in found}, Patterns(globs)
        found += [
            Matched(entry.session, entry.job_id, is_active=False)
            for entry in ledger.entries(connection.endpoint.name)
            if entry.job_id and entry.session not in listed and patterns.cover(entry.session)
        ]
    return found


def expand(connection: Connection, sessions: Sessions, scope: Scope) -> list[str]:
    """Return `sessions` with each glob replaced by its names. One that has none is an error."""
    words = as_list(sessions)
    check_sessions(words)
    globs = list(filter(is_glob, words))
    found = match(connection, globs, scope) if globs else []
    names: list[str] = []
    for word in words:
        matching = [one.session for one in covered(word, found)] if is_glob(word) else [word]
        if not matching:
            raise no_match(word, [connection.endpoint.name], scope)
        names += matching
    return as_list(names)


def covered(glob: str, found: Iterable[Matched]) -> list[Matched]:
    pattern = Patterns([glob])
    return [matched for matched in found if pattern.cover(matched.session)]


def no_match(glob: str, nodes: Sequence[str], scope: Scope) -> OrcaError:
    return NO_SUCH_SESSION(
        f"{glob!r} matches nothing on {', '.join(nodes)}",
        f"Here a glob matches only {_WHAT_GLOBS_MATCH[scope]}, and none of remote-fleet's jobs. "
        f"Name any other outright. List them all: orca-ctl status {glob!r}",
    )
