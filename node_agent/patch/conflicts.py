"""Conflicts: the reasons why a patch cannot be applied to a file."""

from node_agent.protocol.errors import Code
from node_agent.protocol.patch import FILE_CHANGED, Conflict, Problem

MAX_CONFLICTS = 20


class ConflictError(Exception):
    def __init__(self, code: Code, path: str, reason: str, hint: str = "") -> None:
        self.conflict = Conflict(code.name, f"{path[:500]}: {reason}", hint, path=path[:500])
        super().__init__(self.conflict.message)


def changed_since_read(path: str) -> ConflictError:
    return ConflictError(FILE_CHANGED, path, "the file changed since it was read; read it again")


def summarise(conflicts: list[Conflict]) -> Problem:
    first = conflicts[0]
    message = first.message
    if len(conflicts) >= MAX_CONFLICTS:
        message += f" (stopped at {len(conflicts)} conflicts: fix these to see any others)"
    elif len(conflicts) > 1:
        message += f" (the first of {len(conflicts)} conflicts)"
    return Problem(first.code, message, first.hint)
