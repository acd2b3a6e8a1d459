"""Reading and changing the node's own config."""

import sys
from typing import Any

from node_agent.events import notify_process
from node_agent.jobs import queue_link
from node_agent.protocol.config import NodeConfig
from node_agent.protocol.provision import GetFallbacks, GetSetting, SetSetting, Setting
from node_agent.system import config
from node_agent.system.config import config_keys
from node_agent.system.context import Context
from node_agent.system.process import programs, resources
from node_agent.workers.admission import capacity, memory


def get(request: GetSetting, context: Context) -> Setting:
    key = config_keys.find(request.key, NodeConfig)
    in_effect = config.node_config(context.settings)
    limits = in_effect.concurrency
    if limits.max_jobs is None:
        limits.max_jobs = resources.cores()
    limits.worker_memory_bytes = memory.usual_budget(
        request.memory_budget, limits.worker_memory_bytes
    )
    value = config_keys.lookup(key, in_effect)
    return Setting(
        key.name, value, config.node_config_file(context.settings), context.settings.name
    )


def fallbacks(request: GetFallbacks, context: Context) -> dict[str, Any]:
    return {
        "load_threshold": capacity.usual_load_threshold(),
        "python": sys.executable,
        "tmux": programs.find("tmux"),
    }


def put(request: SetSetting, context: Context) -> Setting:
    key = config_keys.find(request.key, NodeConfig)
    value = config_keys.parse(key, request.value, NodeConfig)
    file = config.node_config_file(context.settings)
    changed = config_keys.store(file, {key.path: value})
    notify_process.note_settings(context.settings)
    queue_link.wake()  # A limit may have been raised.
    return Setting(key.name, value, file, context.settings.name, changed)
