"""What a spawn leaves for the supervisor and for later calls. It holds no secret."""

from msgspec import Struct

from node_agent.protocol.agents import AgentSpec
from node_agent.system import durable

PLAN_FILE = "agent-plan.json"
PROMPT_FILE = "agent-prompt.md"


class Workspace(Struct, kw_only=True):
    """Where the worker works. Paths are absolute."""

    worktree: str
    main_checkout: str
    git_common_dir: str
    branch: str  # As on the node: node-gpu1/fix.
    base_branch: str  # Without a remote's name: main.

    @property
    def context_dir(self) -> str:
        return f"{self.worktree}/.orca-worker"


class Plan(durable.Record):
    spec: AgentSpec
    workspace: Workspace
    # The backend's name for a conversation to go on with.
    conversation: str | None = None
