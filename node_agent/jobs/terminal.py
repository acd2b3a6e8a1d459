"""A running job's terminal."""

from node_agent.jobs import runners

Terminal = runners.terminal_of
