"""Reading words of the command line that several commands take."""

from collections.abc import Sequence

from node_agent.protocol.errors import USAGE


def as_command(words: Sequence[str]) -> str | list[str]:
    """One word is a bash command line; several are an argv."""
    return words[0] if len(words) == 1 else list(words)


def as_variables(assignments: Sequence[str], flag: str) -> dict[str, str]:
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise USAGE(f"{flag} takes NAME=VALUE, and one has no =")
        variables[name] = value
    return variables
