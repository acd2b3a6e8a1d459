"""`config get|set` for the keys in this machine's own file."""

from typing import Any

from msgspec import field

from controller import config, repository
from controller.repository import project_file
from node_agent.protocol.config import Defaults, NodeConfig, NodeEntry, Project
from node_agent.protocol.errors import USAGE
from node_agent.protocol.provision import Setting
from node_agent.system.config import config_keys, user_json
from node_agent.system.config.config_keys import Key
from node_agent.system.config.policy import backend_named
from node_agent.system.store import paths


class _WholeFile(NodeConfig):
    """The config file with both sides' keys, since one machine can be a PM and a node."""

    remote_nodes: dict[str, NodeEntry] = {}
    defaults: Defaults = field(default_factory=Defaults)


def is_kept_on_node(name: str) -> bool:
    return name.partition(".")[0] in NodeConfig.__struct_fields__


def read(name: str, node: str | None) -> Setting:
    """Read a setting: a whole dotted name, or a key of `node`'s entry or of this project there."""
    file = paths.config_file()
    key = _find(name, node)
    whole = user_json.read(file, _WholeFile) or _WholeFile()
    if node is not None:
        whole.remote_nodes.setdefault(node, config.entry(node))
    if key.path[2:3] == ("projects",) and len(key.path) == 5:
        whole.remote_nodes.get(key.path[1], NodeEntry()).projects.setdefault(key.path[3], Project())
    return Setting(key.name, config_keys.lookup(key, whole), file)


def write(name: str, typed: str, node: str | None) -> Setting:
    key = _find(name, node)
    value = config_keys.parse(key, typed, _WholeFile)
    if key.path == ("defaults", "backend") and value is not None:
        value = backend_named(value)
    if key.path == ("defaults", "node") and value is not None:
        config.check_name(value)
    values: dict[config_keys.Path, Any] = {}
    if key.path[0] == "remote_nodes" and key.path[1] not in _written_nodes():
        # `local` is enabled until it has an entry, and one limit must not switch it off.
        values[(*key.path[:2], "enabled")] = config.entry(key.path[1]).enabled
    changed = config_keys.store(paths.config_file(), {**values, key.path: value})
    return Setting(key.name, value, paths.config_file(), changed=changed)


def _written_nodes() -> dict[str, Any]:
    # Not checked against its types, so that a bad value can be corrected with this command.
    return (user_json.read_document(paths.config_file()) or {}).get("remote_nodes") or {}


def _find(name: str, node: str | None) -> Key:
    first = name.partition(".")[0]
    if first in _WholeFile.__struct_fields__ or (not name and node is None):
        return config_keys.find(name, _WholeFile)
    if name in ("verify", "copy", "allow"):
        raise USAGE(
            f"{name} is set in the repository's {project_file.NAME}, for every node",
            f'Add a line there, such as: {name} = ["…"]',
        )
    if name and first not in (*NodeEntry.__struct_fields__, *Project.__struct_fields__):
        raise config_keys.unknown(name, _WholeFile)
    node = node or config.only_node()
    entry = ("remote_nodes", node)
    if project := _project_meant(name, node):
        key = config_keys.find(name, Project)
        return Key((*entry, "projects", project, *key.path), key.kind)
    key = config_keys.find(name, NodeEntry)
    return Key((*entry, *key.path), key.kind)


def _project_meant(name: str, node: str) -> str | None:
    if name not in Project.__struct_fields__:
        return None
    if name != "remote_root":
        return repository.require().project_name(config.entry(node))
    # Both a node and a project have a `remote_root`.
    here, entry = repository.find(), config.entry(node)
    if here is None or here.project(entry).remote_root == entry.remote_root:
        return None
    return here.project_name(entry)
