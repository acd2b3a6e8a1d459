"""OpenCode."""

from node_agent.workers.agents.backends.opencode.driver import Driver

__all__ = ["Driver"]
