"""The PM's config: which nodes there are, and how each is reached."""

from collections.abc import Callable
from typing import Any

from controller.ssh import LOCAL, Endpoint, is_node_name, is_ssh_alias
from node_agent.protocol.config import Defaults, NodeEntry, PmConfig, Project
from node_agent.protocol.errors import BAD_CONFIG, USAGE
from node_agent.protocol.frames import NodeSettings
from node_agent.system.config import user_json
from node_agent.system.store import paths


def nodes() -> dict[str, NodeEntry]:
    loaded = user_json.read(paths.config_file(), PmConfig)
    return loaded.remote_nodes if loaded else {}


def defaults() -> Defaults:
    loaded = user_json.read(paths.config_file(), PmConfig)
    return loaded.defaults if loaded else Defaults()


def known_nodes() -> list[str]:
    """Return the configured nodes, then the other aliases in the ssh config."""
    from controller.config import ssh_aliases

    aliases = [alias for alias in ssh_aliases.aliases() if alias != LOCAL]
    return list(dict.fromkeys([*nodes(), *aliases]))


def only_node(problem: str = "say which node") -> str:
    """Return the one configured node, which is what a command means when it names none."""
    names = list(nodes())
    if len(names) == 1:
        return names[0]
    choices = ", ".join(dict.fromkeys([*names, LOCAL]))
    raise USAGE(problem, f"Pass -n NODE or set ORCA_NODE: {choices}, or any ssh alias.")


def check_name(name: str) -> None:
    if not is_node_name(name):
        raise USAGE(
            f"{name!r} cannot be a node's name",
            "Use `local`, a configured name or an ssh alias: letters, digits and _ . @ + -",
        )


def entry(name: str, warn: Callable[[str], None] | None = None) -> NodeEntry:
    """Return a node's settings. One that is not configured is `local` or an ssh alias.

    It then has the defaults. `warn` is told of keys that are not known.
    """
    check_name(name)
    path = paths.config_file()
    document = user_json.read_document(path) or {}
    found = user_json.convert(document, PmConfig, path).remote_nodes.get(name)
    if found is None:
        return NodeEntry(enabled=name == LOCAL)
    where = f"{path}: remote_nodes.{name}"
    if found.ssh_alias and not is_ssh_alias(found.ssh_alias):
        raise BAD_CONFIG(
            f"{where}.ssh_alias: {found.ssh_alias!r} is not a host's name",
            "Put ssh's options in a Host entry of ~/.ssh/config, and name that entry.",
        )
    if warn:
        written = user_json.without_comments(document["remote_nodes"][name])
        _warn_of_unknown_keys(written, NodeEntry.__struct_fields__, where, warn)
        for origin, project in written.get("projects", {}).items():
            inside = f"{where}.projects.{origin}"
            _warn_of_unknown_keys(project, Project.__struct_fields__, inside, warn)
    return found


def endpoint(name: str, node: NodeEntry) -> Endpoint:
    return Endpoint(name, node.ssh_alias, node.connect_timeout_seconds, node.python)


def settings(name: str, node: NodeEntry) -> NodeSettings:
    return NodeSettings(
        name=name,
        config_dir=f"{node.skill_root}/config" if node.skill_root else None,
        tmux=node.tmux,
        shell_init=node.shell_init,
        pm_home=paths.home(),
    )


def _warn_of_unknown_keys(
    written: dict[str, Any], known: tuple[str, ...], where: str, warn: Callable[[str], None]
) -> None:
    for key in written:
        if key not in known:
            from difflib import get_close_matches

            nearest = get_close_matches(key, known, n=1, cutoff=0)[0]
            warn(f"warning: {where}.{key} is not a known key; the nearest is {nearest}")
