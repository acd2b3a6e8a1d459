"""A user's command, and running one to its end. `run` loads nothing about jobs, to start fast."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from node_agent.protocol.errors import TOO_LARGE, USAGE
from node_agent.protocol.frames import Request
from node_agent.protocol.workplaces import InSession

MAX_COMMAND_BYTES = 1 << 20

# One string is a bash command line; a list is an argv, and arrives exactly as given.
Command = str | list[str]


class ProcessInfo(Struct):
    pid: int
    name: str


class Ran(Struct):
    """A command's result. Long output keeps its head and tail; streamed output is left out."""

    exit_code: int
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    truncated: bool = False
    survivors: list[ProcessInfo] = []


class Run(Request[Ran], tag="run.run", kw_only=True):
    """Run a command to its end. It and all that it started die with the call."""

    command: Command
    workdir: str = "~"
    timeout_seconds: Annotated[float, Meta(gt=0)] | None = None
    max_output_chars: Annotated[int, Meta(ge=2, le=4_000_000)] = 100_000
    # Send the output as Data frames named stdout and stderr.
    stream: bool = False
    in_session: InSession = None

    def deadline_seconds(self) -> float:
        return (self.timeout_seconds or float("inf")) + 120


def check_command(command: Command) -> None:
    text = command if isinstance(command, str) else " ".join(command)
    if not text.strip():
        raise USAGE("the command is empty", "Give it after --")
    if "\0" in text:
        raise USAGE("a command cannot hold a NUL character")
    if len(text.encode()) > MAX_COMMAND_BYTES:
        raise TOO_LARGE("the command is longer than 1 MiB", "Push it as a script, and run that.")


def checked_command(given: str | Sequence[str]) -> Command:
    command = given if isinstance(given, str) else list(given)
    check_command(command)
    return command
