"""The agent's side of a worker's supervisor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from node_agent.system import durable
from node_agent.workers.agents.plan import PLAN_FILE, Plan

if TYPE_CHECKING:
    from node_agent.jobs.registry import Job


class AgentWatcher:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def invocation(self, login_env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        env = {**login_env, "WORKER_SESSION_CONTEXT": self._plan.workspace.context_dir}
        return ["bash", "-c", self._plan.spec.command or ""], env

    def tick(self) -> None:
        pass


def for_worker(job: Job) -> AgentWatcher:
    plan = durable.read_record(job.path(PLAN_FILE), Plan)
    assert plan
    return AgentWatcher(plan)
