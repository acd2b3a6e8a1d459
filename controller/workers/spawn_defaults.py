"""Filling in what a spawn leaves out: first from the PM's config, then the project file."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from controller import config
from controller.repository import Repository, project_file
from controller.ssh import LOCAL
from node_agent.protocol.backends import SPECS
from node_agent.protocol.config import NodeEntry
from node_agent.protocol.each import as_text
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.config.policy import backend_named
from node_agent.system.store import paths


def node_and_backend(
    node: str | None, backend: str | None, project: Repository, among: Sequence[str] | None = None
) -> tuple[str, str]:
    """Return the spawn's node and its backend's canonical name, or refuse it for all that it lacks.

    `among` are the only nodes that may be used, if the caller has limited them.
    """
    names = list(config.nodes() if among is None else among)
    if node is None:
        usual = config.defaults().node
        node = usual if among is None or usual in (*among, "auto") else None
        node = node or (names[0] if len(names) == 1 else None)
    backend = backend_named(backend) if backend else usual_backend(project)
    if node is not None and backend is not None:
        return node, backend
    missing = {}
    if node is None:
        choices = ", ".join(dict.fromkeys([*names, LOCAL, "auto"]))
        missing["say which node"] = (
            f"Pass -n NODE ({choices}, or any ssh alias), or set it once: "
            "orca-ctl config set defaults.node NODE"
        )
    if backend is None:
        missing["say which agent"] = (
            f"Pass --worker-backend NAME ({', '.join(SPECS)}), or set it once: "
            "orca-ctl config set defaults.backend NAME"
        )
    raise USAGE(", and ".join(missing), "\n".join(missing.values()))


def first_backend(backend: str | None, each: Mapping[str, object] | None) -> str | None:
    """Return the backend of a spawn's first worker. `--each backend=` beats the flag."""
    return next(iter(as_text(each or {}).get("backend", [])), backend)


def usual_backend(project: Repository) -> str | None:
    """Return the backend of a spawn that names none."""
    configured = config.defaults().backend
    name = configured or project.settings.backend
    try:
        return backend_named(name) if name else None
    except OrcaError as error:
        if configured:
            source = f"{paths.config_file()}: defaults.backend"
        else:
            source = project_file.place_of("backend", project.root)
        raise USAGE(f"{source}: {error.message}", error.hint) from None


def with_settings(given: SpawnOptions, project: Repository, node: NodeEntry) -> SpawnOptions:
    """Return `given` with the options that the config and the project file add."""
    settings = project.settings
    if given.resume:  # The node gives it the options that it had before.
        return given
    return structs.replace(
        given,
        sandbox=given.sandbox or is_sandboxed(project),
        trust_worktree=given.trust_worktree or is_trusted(project, node),
        verify_cmds=given.verify_cmds or settings.verify,
        allow_cmds=given.allow_cmds or settings.allow,
    )


def is_sandboxed(project: Repository) -> bool:
    """Return whether the PM's config, or else the project file, asks for a sandbox."""
    choice = config.defaults().sandbox
    return project.settings.sandbox if choice is None else choice


def is_trusted(project: Repository, node: NodeEntry) -> bool:
    """Return whether the PM's config answers the trust dialog for this repository on this node."""
    choice = project.project(node).trust_worktree
    return config.defaults().trust_worktree if choice is None else choice
