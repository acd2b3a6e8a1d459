"""Starting a worker's agent in its sandbox."""

import os

from node_agent.jobs.registry import Job
from node_agent.system.process import programs
from node_agent.system.store import durable
from node_agent.workers.agents import hook_server, secrets
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.agents.login_keeper import LoginKeeper
from node_agent.workers.agents.plan import PROMPT_FILE
from node_agent.workers.agents.private_state import PrivateState
from node_agent.workers.sandbox import confinement, wrapping

_LOADER_PATHS = {"LD_LIBRARY_PATH", "GCONV_PATH"}


class ConfinedAgent:
    def __init__(
        self,
        job: Job,
        sandbox_id: str,
        backend: Backend,
        keys: secrets.Secrets,
        env: dict[str, str],
    ) -> None:
        """Make the agent's own directory, and change `env` to use it."""
        self._job = job
        self._confined = confinement.require(sandbox_id)
        self._state = PrivateState(self._confined, backend, env)
        self._login: LoginKeeper | None = None
        self._env = env
        self._installation = _installation(backend, env)
        _keep_loader_out_of_the_tree(env)
        outside = dict(env)
        self._state.make(env, own_login=keys.provider is None)
        if keys.provider:
            own = set(keys.provider.env)
        else:
            own = {name for name, text in env.items() if backend.spec.has_key_in({name: text})}
            own.update(backend.login_variables(outside))
            self._login = LoginKeeper(self._state, backend, outside)
            self._login.refresh()  # Codex exits if it starts with a token that has expired.
        # The login's other variables pass only if they do not look like secrets.
        self._from_login = set(outside) - own - set(keys.remote_env)

    def wrap(self, argv: list[str]) -> list[str]:
        """Return `argv` confined, with the files that have been written for the agent so far."""
        job = self._job
        private = (f"{job.private_dir}/{name}" for name in durable.list_directory(job.private_dir))
        given = [path for path in private if path != secrets.path_of(job)]
        given += [job.path("bin"), job.path(PROMPT_FILE)]
        return wrapping.wrap(
            self._confined,
            argv,
            writable=[self._confined.home_dir, hook_server.directory_of(job)],
            readable=[*given, *self._state.shared, *self._installation],
            hidden=self._state.originals,
            variables=sorted(self._env.keys() - self._from_login),
        )

    def keep_logged_in(self) -> None:
        if self._login:
            self._login.refresh()


def _installation(backend: Backend, env: dict[str, str]) -> list[str]:
    """Return the agent's program and its npm packages, which may lie in a hidden directory."""
    absolute = ":".join(entry for entry in env["PATH"].split(":") if entry.startswith("/"))
    program = programs.find_any(backend.spec.programs, absolute)
    if program is None:
        return []
    prefix, packages, _ = os.path.realpath(program).partition("/node_modules/")
    return [prefix + packages, program]


def _keep_loader_out_of_the_tree(env: dict[str, str]) -> None:
    """Drop relative entries, empty ones too, since the wrapper starts in the worker's tree."""
    for name in env.keys() & _LOADER_PATHS:
        env[name] = ":".join(entry for entry in env[name].split(":") if entry.startswith("/"))
