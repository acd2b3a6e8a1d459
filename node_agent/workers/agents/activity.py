"""What a worker's agent is doing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from node_agent.protocol.agents import AgentActivity

if TYPE_CHECKING:
    from node_agent.jobs.registry import Job


def read(job: Job) -> AgentActivity:
    return AgentActivity(activity="unknown", task_delivered=True)
