"""Reading words of the command line that several commands take."""

from collections.abc import Sequence


def as_command(words: Sequence[str]) -> str | list[str]:
    """One word is a bash command line; several are an argv."""
    return words[0] if len(words) == 1 else list(words)
