"""The values that `config get` shows: those that a spawn would use, wherever they come from."""

import os
from typing import Any

from controller import config, repository
from controller.link.connection import Connection
from controller.nodes import settings
from controller.repository import Repository, project_file
from controller.ssh import LOCAL
from controller.workers import spawn_defaults
from node_agent.protocol.config import NodeEntry, Project
from node_agent.protocol.dispatch import MEMORY_BUDGET_VARIABLE
from node_agent.protocol.errors import Exit, OrcaError
from node_agent.protocol.provision import GetFallbacks, GetSetting, Setting

_FOUND_ON_NODE = ("load_threshold", "python", "tmux")
_IN_PROJECT_FILE = ("backend", "verify", "copy", "allow")


def needs_a_node(key: str) -> bool:
    """Return whether `key` is a short name that means something else for each node."""
    return key in (*NodeEntry.__struct_fields__, *Project.__struct_fields__)


def of_pm(key: str) -> Setting:
    """Return a setting that is the same for every node. With no `key`, return the whole config."""
    if key in _IN_PROJECT_FILE:
        here = repository.require()
        return Setting(key, _for_every_node(here)[key], _file_of(key, here))
    setting = settings.read(key, None)
    if not key:
        setting.value["defaults"] |= _defaults()
    elif key == "defaults":
        setting.value |= _defaults()
    elif key.startswith("defaults.") and setting.value is None:
        setting.value = _defaults().get(key.removeprefix("defaults."))
    return setting


def of_node(connection: Connection, key: str) -> Setting:
    """Return one of a node's settings, or all. In a repository, that one's are among them."""
    name = connection.endpoint.name
    budget = os.environ.get(MEMORY_BUDGET_VARIABLE)
    if settings.is_kept_on_node(key):
        return connection.call(GetSetting(key, budget))
    if key in _IN_PROJECT_FILE or key.partition(".")[0] == "defaults":
        return of_pm(key)
    setting, node = settings.read(key, name), config.entry(name)
    values: dict[str, Any] = {} if name == LOCAL else {"ssh_alias": node.ssh_alias or name}
    if (not key or key in Project.__struct_fields__) and (here := repository.find()):
        values |= _for_repository(here, node)
        if key == "setup_command" and setting.value is None and here.settings.setup:
            setting.file = f"{here.root}/{project_file.NAME}"
    if not key:
        setting.value |= connection.call(GetSetting("", budget)).value
    unset = [each for each in _FOUND_ON_NODE if key in ("", each) and getattr(node, each) is None]
    if unset:
        found = _fallbacks(connection)
        values |= {each: found.get(each) for each in unset}
    setting.value = values.get(key, setting.value) if key else setting.value | values
    return setting


def _defaults() -> dict[str, Any]:
    usual, names, here = config.defaults(), list(config.nodes()), repository.find()
    return {
        "node": usual.node or (names[0] if len(names) == 1 else None),
        "backend": spawn_defaults.usual_backend(here) if here else usual.backend,
        "sandbox": spawn_defaults.is_sandboxed(here) if here else bool(usual.sandbox),
    }


def _for_every_node(here: Repository) -> dict[str, Any]:
    listed = {key: getattr(here.settings, key) for key in _IN_PROJECT_FILE}
    return listed | {"backend": spawn_defaults.usual_backend(here)}


def _for_repository(here: Repository, node: NodeEntry) -> dict[str, Any]:
    project = here.project(node)
    return _for_every_node(here) | {
        "remote_root": project.remote_root,
        "base_branch": project.base_branch or here.likely_base(),
        "git_source": project.git_source,
        "setup_command": here.setup_command(node),
        "trust_worktree": spawn_defaults.is_trusted(here, node),
    }


def _file_of(key: str, here: Repository) -> str:
    if key == "backend" and config.defaults().backend:
        return settings.read("defaults.backend", None).file
    return f"{here.root}/{project_file.NAME}"


def _fallbacks(connection: Connection) -> dict[str, Any]:
    try:
        return connection.call(GetFallbacks())
    except OrcaError as error:
        if error.exit_code != Exit.UNREACHABLE:
            raise
        connection.notify(f"warning: only the node knows the default: {error.message}")
        return {}
