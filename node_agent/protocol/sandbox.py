"""The levels at which a worker can be confined, and the refusals of a sandboxed spawn."""

from typing import Literal

from node_agent.protocol.errors import Code, Exit

SandboxLevel = Literal["bubblewrap", "landlock"]

SANDBOX_UNAVAILABLE = Code(
    "SANDBOX_UNAVAILABLE",
    Exit.PRECONDITION,
    "The node cannot confine a worker, or only at a level that you have not accepted.",
)
SANDBOX_REQUIRED = Code(
    "SANDBOX_REQUIRED", Exit.USAGE, "The policy allows only workers in a sandbox."
)


def in_words(level: SandboxLevel) -> str:
    return "landlock (the weaker level: see docs/security.md)" if level == "landlock" else level
