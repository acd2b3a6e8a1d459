"""Deciding a worker's confinement from the PM's config and the node's."""

import os
from collections.abc import Iterable

from node_agent.protocol.config import SandboxSettings
from node_agent.protocol.errors import BAD_CONFIG
from node_agent.protocol.frames import NodeSettings
from node_agent.system import config
from node_agent.system.config import added_backends
from node_agent.system.store import durable, paths
from node_agent.system.tools.git import Checkout
from node_agent.workers.sandbox import levels
from node_agent.workers.sandbox.access import holds
from node_agent.workers.sandbox.confinement import Confinement

# Where well-known tools keep keys, under the home.
_CREDENTIALS = (
    ".ssh",
    ".Xauthority",
    ".aws",
    ".azure",
    ".bash_history",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials.toml",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".docker",
    ".git-credential-cache",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".netrc",
    ".password-store",
    ".pypirc",
    ".zsh_history",
)


class Planner:
    """Constructing it refuses a node or a setting with which no worker could be confined."""

    def __init__(self, of_pm: SandboxSettings, settings: NodeSettings, clone: Checkout) -> None:
        self._settings, self._clone = settings, clone
        self._configs = both = (of_pm, config.node_config(settings))
        accepts_landlock = any(one.sandbox_landlock for one in both)
        self.support = levels.require(settings.name, accepts_landlock=accepts_landlock)
        self._always_hidden = _always_hidden(settings)
        self._hidden = self._paths("sandbox_hidden") + self._always_hidden
        self._readable = self._paths("sandbox_readable")
        self._writable = self._paths("sandbox_writable")
        for path in self._writable:
            self._check_writable(path)

    def plan(self, job_id: str, tree: str, variables: Iterable[str]) -> Confinement:
        """Return the confinement of a tree, and make the writable directories that are missing."""
        assert self.support.level is not None
        # What does not exist yet cannot be covered, and a provider may be added later.
        for path in (config.node_config_dir(self._settings), *self._writable):
            if not os.path.exists(path):
                durable.make_directories(path)
        configured = [name for one in self._configs for name in one.sandbox_variables]
        shown = set(map(os.path.realpath, self._readable))
        added = added_backends.read(self._settings)[0].values()
        return Confinement(
            job_id=job_id,
            level=self.support.level,
            bubblewrap=self.support.bubblewrap,
            landlock_abi=self.support.landlock_abi,
            tree=tree,
            writable=self._writable,
            readable=[self._clone.root, self._clone.common_dir, *self._readable],
            # The tree's parent holds the other workers' trees.
            hidden=[
                os.path.dirname(tree),
                *(path for path in self._hidden if os.path.realpath(path) not in shown),
            ],
            variables=sorted({*configured, *variables}),
            gpus=any(one.sandbox_gpus for one in self._configs),
            added_login_paths=[path for spec in added for path in spec.login_paths],
            added_state_variables=[spec.state_variable for spec in added if spec.state_variable],
        )

    def _paths(self, key: str) -> list[str]:
        typed = dict.fromkeys(path for one in self._configs for path in getattr(one, key))
        for path in typed:
            if not path.startswith(("/", "~/")) or "\0" in path:
                raise BAD_CONFIG(
                    f"{key} has {path[:200]!r}", "Give a path on the node that starts with / or ~/."
                )
        return [os.path.normpath(paths.resolve(path, self._settings.pm_home)) for path in typed]

    def _check_writable(self, path: str) -> None:
        """Refuse a path through which the worker could leave the sandbox, or harm another."""
        real, root = os.path.realpath(path), self._clone.root
        ours = [paths.install_dir(), paths.cache_dir(), *self._always_hidden]
        closed = [*ours, root, self._clone.common_dir, f"{root}.worktrees"]
        for other in (paths.home(), "/tmp", "/run", *self._hidden, *closed):
            resolved = os.path.realpath(other)
            if holds(real, resolved) or (other in closed and holds(resolved, real)):
                raise BAD_CONFIG(
                    f"sandbox_writable has {path}, which would let a worker write in {other}",
                    "Name only the directory that a tool needs, such as ~/.cache/pip.",
                )


def _always_hidden(settings: NodeSettings) -> list[str]:
    """Return the keys of the account, its agents' own files, and our config and records."""
    home = paths.home()
    configs = [config.node_config_dir(settings), paths.config_dir()]
    backends = added_backends.all_specs(settings).values()
    agents = [os.path.expanduser(path) for spec in backends for path in spec.writable_paths]
    # People keep such files in a repository of dotfiles, and link to them.
    linked = [
        f"{directory}/{name}"
        for directory in (f"{home}/.ssh", *configs)
        for name in durable.list_directory(directory)
        if os.path.islink(f"{directory}/{name}") and os.path.isfile(f"{directory}/{name}")
    ]
    records = [config.node_config_file(settings), paths.state_dir(), paths.remote_fleet_dir()]
    credentials = [f"{home}/{name}" for name in _CREDENTIALS]
    return list(dict.fromkeys([*credentials, *agents, *configs, *linked, *records]))
