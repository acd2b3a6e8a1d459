"""git in the user's login environment, where filters and credential helpers expect to run."""

import os
from collections.abc import Mapping
from functools import cached_property

from node_agent.system.context import Context
from node_agent.system.process import login
from node_agent.system.tools.git import Git, Wrap
from node_agent.workers.agents.secrets import PROVIDER_PREFIXES


class LoginGit:
    """Makes `Git` objects. The login shell runs once, and only if one is asked for."""

    def __init__(self, context: Context, variables: Mapping[str, str] | None = None) -> None:
        self._shell_init = context.settings.shell_init
        self._variables = variables or {}
        # Once a job exists, its id tags our processes, so that undoing it ends them.
        self.job_id: str | None = None

    @cached_property
    def environment(self) -> dict[str, str]:
        # Our own comes first, for what only a connection has, such as a forwarded ssh agent.
        found = {**os.environ, **login.environment(self._shell_init), **self._variables}
        # A filter's output may be shown, and it has no use for a model's key.
        return {name: found[name] for name in found if not name.startswith(PROVIDER_PREFIXES)}

    @property
    def skips_lfs(self) -> bool:
        """Return whether this spawn has asked for Git LFS pointer files."""
        return self._variables.get("GIT_LFS_SKIP_SMUDGE", "").lower() in ("1", "true", "yes", "on")

    def __call__(
        self, directory: str, env: Mapping[str, str] | None = None, wrap: Wrap | None = None
    ) -> Git:
        return Git(directory, self.job_id, env, inherited=self.environment, wrap=wrap)
