"""The agent's own directory in a sandbox. Settings and the login go in, and nothing comes out.

So no hook, rule or token that a worker plants there reaches a session outside.
"""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from node_agent.system.store import beneath, paths
from node_agent.system.store.regular import open_regular
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.sandbox.confinement import Confinement

# With HOME moved, these would still lead to the directories outside.
_XDG_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


class PrivateState:
    def __init__(self, confined: Confinement, backend: Backend, env: Mapping[str, str]) -> None:
        """`env` is the environment outside, which may have moved the agent's usual directory."""
        self._home = confined.home_dir
        self._backend = backend
        self._spec = backend.spec
        self._moved = env.get(self._spec.state_variable or "")
        # The settings that the agent can also read where they are.
        self.shared: list[str] = []

    @property
    def originals(self) -> list[str]:
        """Return the agent's own paths outside, which are to be hidden."""
        return [self._outside(path) for path in self._spec.writable_paths]

    def make(self, env: dict[str, str], *, own_login: bool) -> None:
        """Fill the directory, and point `env` at it. Without `own_login` it gets no key."""
        spec = self._spec
        if not spec.writable_paths:
            return
        if spec.state_variable:
            env[spec.state_variable] = directory = self._inside(spec.writable_paths[0])
            beneath.make_directories(self._home, directory)
        else:
            self._mirror("~")
            env["HOME"] = self._home
            for name in _XDG_VARIABLES:
                env.pop(name, None)
        for source, target in self.files(spec.settings_paths):
            if os.path.isdir(source):
                self.shared.append(source)
                beneath.make_link(self._home, target, source)
            elif self.copy(source, target, own_login=own_login):
                self.shared.append(source)  # Other settings may name it, as they do a script.
        for source, target in self.files(spec.login_paths):
            if own_login:
                self.copy(source, target, own_login=True)
            else:  # It may have had the login before it was resumed.
                beneath.remove_file(self._home, target)

    def files(self, patterns: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield each path outside that matches, with its place inside."""
        for pattern in patterns:
            outside = os.path.dirname(self._outside(pattern))
            inside = os.path.dirname(self._inside(pattern))
            for name in glob.iglob(os.path.basename(pattern), root_dir=outside):
                yield f"{outside}/{name}", f"{inside}/{name}"

    def copy(self, source: str, target: str, *, own_login: bool) -> bool:
        """Copy what the backend lets a sandbox have of a file. Return whether that is all of it."""
        try:
            with open(open_regular(source), "rb") as file:
                data, mode = file.read(), os.fstat(file.fileno()).st_mode & 0o700
        except OSError:
            return False  # The agent could not use it outside either.
        if (kept := self._backend.sandbox_copy(target, data, own_login=own_login)) is not None:
            beneath.write_file(self._home, target, kept, mode=mode | 0o600)
        return kept == data

    def _outside(self, path: str) -> str:
        if self._moved:
            return os.path.abspath(f"{self._moved}/{self._within_directory(path)}")
        return os.path.expanduser(path)

    def _inside(self, path: str) -> str:
        if self._spec.state_variable:
            path = f"{self._spec.writable_paths[0]}/{self._within_directory(path)}".rstrip("/")
        return f"{self._home}/{path.removeprefix('~/')}"

    def _within_directory(self, path: str) -> str:
        """Return a path's name in a moved directory. ~/.claude.json moves into it too."""
        directory = self._spec.writable_paths[0]
        return "" if path == directory else path.removeprefix(f"{directory}/").removeprefix("~/")

    def _mirror(self, directory: str) -> None:
        """Link to all that the real directory holds but the agent's own paths."""
        private = [path.rstrip("/") for path in self._spec.writable_paths]
        prefix = f"{directory}/"
        below = {p.removeprefix(prefix).partition("/")[0] for p in private if p.startswith(prefix)}
        with suppress(FileNotFoundError):
            for name in set(os.listdir(paths.resolve(directory))) - below:
                path = prefix + name
                beneath.make_link(self._home, self._inside(path), paths.resolve(path))
        for path in (prefix + name for name in below):
            if path not in private or os.path.isdir(paths.resolve(path)):
                beneath.make_directories(self._home, self._inside(path))
            if path not in private:
                self._mirror(path)
