"""The coding agent of a worker: how it is started, what it is doing, and talking to it."""

from typing import Literal

from msgspec import Struct

from node_agent.protocol.errors import Code, Exit
from node_agent.protocol.frames import Request

MAX_TEXT_BYTES = 8 << 20

Activity = Literal[
    "starting", "working", "idle", "needs_input", "rate_limited", "auth_failed", "unknown"
]

CLAUDE_MISSING = Code(
    "REMOTE_NODE_CLAUDE_MISSING", Exit.PRECONDITION, "Claude Code is not installed on the node."
)
BACKEND_MISSING = Code(
    "REMOTE_NODE_BACKEND_MISSING", Exit.PRECONDITION, "Another backend's program is not installed."
)
PROVIDER_MISSING = Code(
    "PROVIDER_MISSING", Exit.PRECONDITION, "The node has no settings file for that provider."
)
AGENT_NOT_LISTENING = Code(
    "AGENT_NOT_LISTENING", Exit.REFUSED, "The agent has ended, is starting or shows a dialog."
)
SEND_UNCERTAIN = Code(
    "SEND_UNCERTAIN", Exit.UNCERTAIN, "An earlier try was cut off while typing. It is not repeated."
)


class AgentSpec(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the PM chose about the agent. `remote_env` may hold secrets: keep it out of records."""

    backend: str
    command: str | None = None
    api_provider: str | None = None
    model: str | None = None
    runtime_profile: str | None = None
    trust_worktree: bool = False
    verify_cmds: list[str] = []
    pr: bool = False
    remote_env: dict[str, str] = {}
    resume: bool = False


class AgentActivity(Struct, kw_only=True):
    """What a live worker's agent is doing. Times are epoch seconds by the node's clock."""

    activity: Activity
    since: float | None = None
    task_delivered: bool = False
    last_message: str | None = None
    # With `needs_input`: what the agent asks, or the screen that holds it up.
    question: str | None = None
    screen: str | None = None
    # With `rate_limited` and `auth_failed`, or when the last turn ended on another error.
    error: str | None = None
    # With `rate_limited`: when the node will ask the agent to continue.
    retry_at: float | None = None
    # With `unknown`.
    seconds_since_output: float | None = None
    # A report written before this belongs to an earlier round of work.
    follow_up_at: float | None = None


class Sent(Struct, kw_only=True):
    session: str
    # Whether the agent itself said that it has the text. Backends without hooks never do.
    confirmed: bool
    # This operation id had been typed before, so nothing was typed now.
    repeated: bool = False
    agent: AgentActivity


class Send(Request[Sent], tag="agents.send", kw_only=True):
    """Give a worker `text` as its next message, or press `keys` (tmux's names) in its terminal."""

    session: str
    operation_id: str
    text: str = ""
    keys: list[str] = []
    confirm_seconds: float = 15

    def deadline_seconds(self) -> float:
        return self.confirm_seconds + 120


class Attachment(Struct):
    argv: list[str]


class Attach(Request[Attachment], tag="agents.attach"):
    """The command that puts a terminal on the node into a job's session."""

    read_only = True

    session: str
