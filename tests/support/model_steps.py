"""What a scripted model can do in answer to one request."""

import threading
from dataclasses import dataclass, field


@dataclass
class Say:
    """End the turn with this text."""

    text: str


@dataclass
class Call:
    """Call a tool. Claude Code names an MCP tool `mcp__SERVER__TOOL`, and so may this for Codex."""

    name: str
    arguments: dict


@dataclass
class Shell:
    """Run a command through the agent's own shell tool."""

    command: str


@dataclass
class Refuse:
    """Answer with an HTTP error. With `until`, every request gets it until that event is set."""

    status: int
    message: str = "refused by the script"
    headers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)
    until: threading.Event | None = None
