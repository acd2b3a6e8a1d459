"""A spawn's part in starting an agent."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from node_agent.protocol.agents import MAX_TEXT_BYTES, AgentActivity, AgentSpec
from node_agent.protocol.errors import TOO_LARGE, USAGE
from node_agent.system import durable
from node_agent.system.context import Context
from node_agent.workers.agents import activity
from node_agent.workers.agents.plan import PLAN_FILE, Plan, Workspace

if TYPE_CHECKING:
    from node_agent.jobs.registry import Job


def check(spec: AgentSpec, task: str, context: Context) -> None:
    """Refuse, before anything is made, an agent that could not start."""
    if spec.backend == "custom" and not spec.command:
        raise USAGE("the custom backend runs a command, and none was given", "Add --command.")
    if len(task.encode()) > MAX_TEXT_BYTES:
        raise TOO_LARGE(f"the task is larger than {MAX_TEXT_BYTES >> 20} MiB")


def prepare(
    job: Job,
    spec: AgentSpec,
    task: str,
    workspace: Workspace,
    context: Context,
    previous: Job | None = None,
) -> None:
    """Write what the supervisor needs. `previous` is the ended worker that this one resumes."""
    durable.write_file(f"{workspace.context_dir}/TASK.md", task.encode())
    public = msgspec.structs.replace(spec, remote_env={})
    durable.write_json(job.path(PLAN_FILE), Plan(spec=public, workspace=workspace))


def await_delivery(job: Job, seconds: float) -> AgentActivity:
    """Wait until the agent has its task, is held up, or has ended."""
    return activity.read(job)
