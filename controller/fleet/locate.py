"""Finding the node that has a session."""

from controller import config


def node_of(session: str) -> str:
    return config.only_node(f"say which node has {session}")
