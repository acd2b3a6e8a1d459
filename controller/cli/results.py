"""Showing how a command went for many sessions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from controller.cli import output
from controller.cli.common import Cli
from node_agent.protocol.sessions import SessionFailure

if TYPE_CHECKING:
    from controller.fleet.results import Results

_SHOWN_NAMES = 10


def finish(cli: Cli, results: "Results[Any]", text: str = "") -> int:
    """Print the reply or `text`, and then the failures. Return the exit code."""
    cli.show(results, text)
    note_failures(results.failures)
    return results.exit_code()


def note_failures(failures: Sequence[SessionFailure]) -> None:
    """Print each distinct failure once, with the sessions that had it."""
    sessions_by_text: dict[str, list[str]] = {}
    for failure in failures:
        hint = f"\nhint: {failure.hint}" if failure.hint else ""
        text = f"{failure.message} [{failure.code}]{hint}"
        sessions_by_text.setdefault(text, []).append(failure.session)
    for text, sessions in sessions_by_text.items():
        output.note(f"error: {some_of(sessions)}: {text}")


def some_of(names: Sequence[str]) -> str:
    """Return the first few names, and how many more there are."""
    more = len(names) - _SHOWN_NAMES
    return ", ".join(names[:_SHOWN_NAMES]) + (f" and {more:,} more" if more > 0 else "")
