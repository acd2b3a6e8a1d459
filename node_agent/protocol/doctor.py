"""The checks that `doctor` runs on a machine."""

from typing import Literal

from msgspec import Struct, field

from node_agent.protocol.config import SandboxSettings
from node_agent.protocol.errors import Exit
from node_agent.protocol.frames import Request
from node_agent.protocol.repos import GitSource


class Finding(Struct):
    """A `problem` keeps work from running; a `warning` may. Each comes with its `fix`."""

    check: str
    status: Literal["ok", "warning", "problem"]
    message: str
    fix: str = ""
    exit_code: int = Exit.OK


def exit_code_of(findings: list[Finding]) -> int:
    """Return the lowest exit code of the problems, so that a fault outranks an unreachable node."""
    return min((each.exit_code for each in findings if each.status == "problem"), default=Exit.OK)


class Clone(Struct):
    key: str
    root: str
    git_source: GitSource


class Examine(Request[list[Finding]], tag="doctor.examine"):
    """Check the node's tools, agents, clones and settings. It changes nothing."""

    read_only = True

    clones: list[Clone] = []
    sandbox_settings: SandboxSettings = field(default_factory=SandboxSettings)

    def deadline_seconds(self) -> float:
        return 600


class SendTest(Request[list[Finding]], tag="doctor.send_test"):
    """Run the node's `notify_command` once, on an event of the kind `test`."""

    def deadline_seconds(self) -> float:
        return 300


class Clock(Request[float], tag="doctor.clock"):
    read_only = True
