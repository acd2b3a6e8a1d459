"""What a spawn leaves for the supervisor and for later calls. It holds no secret."""

from msgspec import Struct

from node_agent.jobs.registry import Job
from node_agent.protocol.agents import AgentSpec
from node_agent.protocol.errors import STATE_UNREADABLE
from node_agent.system.store import durable

PLAN_FILE = "agent-plan.json"
# The first message: the task, with our instructions around it.
PROMPT_FILE = "agent-prompt.md"


class Workspace(Struct, kw_only=True):
    """Where the worker works. Paths are absolute."""

    worktree: str
    main_checkout: str
    git_common_dir: str
    branch: str  # As on the node: node-gpu1/fix.
    base_branch: str  # Without a remote's name: main.
    # False where the base came from the PM, because the node cannot reach origin.
    has_origin: bool = True

    @property
    def context_dir(self) -> str:
        return f"{self.worktree}/.orca-worker"

    @property
    def task_file(self) -> str:
        return f"{self.context_dir}/TASK.md"


class Plan(durable.Record):
    spec: AgentSpec
    workspace: Workspace
    # The backend's name for a conversation to go on with.
    conversation: str | None = None


def read_plan(job: Job) -> Plan:
    plan = job.read(PLAN_FILE, Plan)
    if plan is None:
        raise STATE_UNREADABLE(f"{job.path(PLAN_FILE)} is missing", "Stop the job, and spawn anew.")
    return plan


def read_prompt(job: Job) -> str:
    with open(job.path(PROMPT_FILE), "rb") as file:
        return file.read().decode()
