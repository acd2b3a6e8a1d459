"""Gemini CLI."""

from node_agent.workers.agents.backends.gemini.driver import Driver

__all__ = ["Driver"]
