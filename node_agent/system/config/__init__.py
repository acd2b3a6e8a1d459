"""Config files. This module finds and reads the node's own."""

import os

from node_agent.protocol.config import NodeConfig
from node_agent.protocol.frames import NodeSettings
from node_agent.system.store import paths


def node_config_dir(settings: NodeSettings) -> str:
    return paths.resolve(settings.config_dir) if settings.config_dir else paths.config_dir()


def node_config_file(settings: NodeSettings) -> str:
    if settings.config_dir:
        return f"{node_config_dir(settings)}/orchestration-personal.json"
    return paths.config_file()


def node_config(settings: NodeSettings) -> NodeConfig:
    from node_agent.system.config import user_json

    return user_json.read(node_config_file(settings), NodeConfig) or NodeConfig()


def uses_slurm(settings: NodeSettings) -> bool:
    """Return whether the runner is Slurm. Where none is set, this is cheap and never raises."""
    return mentions(settings, b'"runner"') and node_config(settings).runner == "slurm"


def mentions(settings: NodeSettings, word: bytes) -> bool:
    """Return whether the node's config holds `word`, which is far cheaper than parsing it."""
    try:
        with open(node_config_file(settings), "rb", buffering=0) as file:
            size = min(os.fstat(file.fileno()).st_size, 1 << 22)
            text = file.read(size).replace(b"\0", b"")  # It may be UTF-16.
    except OSError:
        return False
    return word in text
