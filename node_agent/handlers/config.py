"""Reading and changing the node's own config."""

from node_agent.jobs import queue_link
from node_agent.protocol.config import NodeConfig
from node_agent.protocol.provision import GetSetting, SetSetting, Setting
from node_agent.system import config
from node_agent.system.config import config_keys
from node_agent.system.context import Context


def get(request: GetSetting, context: Context) -> Setting:
    key = config_keys.find(request.key, NodeConfig)
    value = config_keys.lookup(key, config.node_config(context.settings))
    return Setting(
        key.name, value, config.node_config_file(context.settings), context.settings.name
    )


def put(request: SetSetting, context: Context) -> Setting:
    key = config_keys.find(request.key, NodeConfig)
    value = config_keys.parse(key, request.value, NodeConfig)
    file = config.node_config_file(context.settings)
    changed = config_keys.store(file, {key.path: value})
    queue_link.wake()  # A limit may have been raised.
    return Setting(key.name, value, file, context.settings.name, changed)
