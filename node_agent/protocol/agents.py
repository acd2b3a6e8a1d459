"""The coding agent of a worker: how it is started, what it is doing, and talking to it."""

import re
from typing import Literal

from msgspec import Struct

from node_agent.protocol.config import Thresholds
from node_agent.protocol.errors import TOO_LARGE, USAGE, Code, Exit, OrcaError
from node_agent.protocol.frames import Request

MAX_TEXT_BYTES = 8 << 20
MAX_KEYS = 100
# tmux would type any other word letter by letter, and a dialog takes letters for answers.
_KEY = (
    r"(?:[CMS]-)*(?:[^\x00-\x1f\x7f]|Enter|Escape|Tab|BTab|Space|BSpace|Up|Down|Left|Right|Home|End"
    r"|PageUp|PageDown|F[1-9]|F1[0-2])"
)

Activity = Literal[
    "starting", "working", "idle", "needs_input", "rate_limited", "auth_failed", "unknown"
]

CLAUDE_MISSING = Code(
    "REMOTE_NODE_CLAUDE_MISSING", Exit.PRECONDITION, "Claude Code is not installed on the node."
)
BACKEND_MISSING = Code(
    "REMOTE_NODE_BACKEND_MISSING",
    Exit.PRECONDITION,
    "The backend's program is not installed on the node.",
)
PROVIDER_MISSING = Code(
    "PROVIDER_MISSING", Exit.PRECONDITION, "The node has no settings file for that provider."
)
AGENT_NOT_LISTENING = Code(
    "AGENT_NOT_LISTENING",
    Exit.REFUSED,
    "The agent cannot take a message: it has ended, is starting, shows a dialog or blocks it.",
)


class AgentActivity(Struct, kw_only=True):
    """What a live worker's agent is doing. Times are epoch seconds by the node's clock."""

    activity: Activity
    since: float | None = None
    task_delivered: bool = False
    last_message: str | None = None
    # With `needs_input`: what the agent asks, or the screen that holds it up. With `idle`: the
    # question on which its last message ends.
    question: str | None = None
    # Names this one asking of `question`, for `answer`.
    question_id: str | None = None
    screen: str | None = None
    # With `idle`: what it has left running, whose end will start its next turn.
    background_tasks: list[str] = []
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
    # Whether the text is in the agent's conversation. Backends without hooks never confirm.
    confirmed: bool
    # This operation id had been typed before, so nothing was typed now.
    repeated: bool = False
    # With keys: the question that was open when they were pressed, and whether they closed it.
    question: str | None = None
    answered: bool = False
    agent: AgentActivity


class Send(Request[Sent], tag="agents.send", kw_only=True):
    """Give a worker `text` as its next message, or press `keys` (tmux's names) in its terminal."""

    session: str
    operation_id: str
    text: str = ""
    keys: list[str] = []
    confirm_seconds: float = 15
    # The limits in the PM's config, which a resting worker has to pass again.
    limits: Thresholds | None = None
    max_workers: int | None = None

    def deadline_seconds(self) -> float:
        return self.confirm_seconds + 300


class Attachment(Struct):
    argv: list[str]


class Attach(Request[Attachment], tag="agents.attach"):
    """Get the command that attaches a terminal on the node to a job's tmux session."""

    read_only = True

    session: str


def too_long(what: str) -> OrcaError:
    return TOO_LARGE(
        f"the {what} is longer than {MAX_TEXT_BYTES >> 20} MiB",
        f"Push the bulk to the node as a file, and name it in the {what}.",
    )


def check_message(text: str, keys: list[str]) -> None:
    if bool(text.strip()) == bool(keys):
        raise USAGE("give either a message or keys" if keys else "the message is empty")
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise too_long("message")
    if "\0" in text:
        raise USAGE("the message holds a NUL character", "If it is UTF-16, save it as UTF-8.")
    if len(keys) > MAX_KEYS:
        raise TOO_LARGE(f"{len(keys)} keys were given, and the limit is {MAX_KEYS}")
    for key in keys:
        if not re.fullmatch(_KEY, key, re.IGNORECASE):
            raise USAGE(
                f"{key!r} is not a key",
                "Give single characters, or Enter, Escape, Tab, Space, BSpace, Up, Down, C-c.",
            )
