"""Keeping a sandboxed agent logged in, without letting it change the account's login.

A refresh token works once. An agent that used a copy would log every other session out, and one
whose new tokens we copied back could plant another account's. So its copy has no refresh token: the
agent's own program renews the login outside, and each new one is copied in.
"""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

from node_agent.protocol.errors import OrcaError
from node_agent.system.process import programs
from node_agent.system.store import locks, paths
from node_agent.system.store.regular import open_regular
from node_agent.workers.agents.backends.base import Backend
from node_agent.workers.agents.private_state import PrivateState

# The agents renew a token only in its last five minutes.
_EARLY_SECONDS = 280
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 30, 900
_RENEW_SECONDS = 20


class LoginKeeper:
    def __init__(self, state: PrivateState, backend: Backend, env: Mapping[str, str]) -> None:
        """`env` is the environment outside the sandbox."""
        self._state, self._backend, self._env = state, backend, env
        self._copied: dict[str, tuple[int, int]] = {}
        self._expires_at: float | None = None
        self._next_try_at, self._pause = 0.0, _FIRST_PAUSE_SECONDS

    def refresh(self) -> None:
        """Copy a login that has changed, and have one that is about to expire renewed."""
        self._copy_changes()
        if not self._is_due():
            self._next_try_at, self._pause = 0.0, _FIRST_PAUSE_SECONDS
        elif time.monotonic() >= self._next_try_at:
            self._next_try_at = time.monotonic() + self._pause
            self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
            lock = f"{paths.sandboxes_dir()}/{self._backend.spec.name}-login.lock"
            # All workers see the same token expire, and only the first may spend its refresh token.
            with suppress(OrcaError, OSError), locks.locked(lock, _RENEW_SECONDS):
                self._copy_changes()
                if self._is_due():
                    self._renew()
            self._copy_changes()

    def _is_due(self) -> bool:
        return self._expires_at is not None and time.time() > self._expires_at - _EARLY_SECONDS

    def _copy_changes(self) -> None:
        for source, target in self._state.files(self._backend.spec.login_paths):
            with suppress(OSError):
                status = os.stat(source)
                if self._copied.get(source) == (version := (status.st_ino, status.st_mtime_ns)):
                    continue
                self._state.copy(source, target, own_login=True)
                self._copied[source] = version
                with open(open_regular(source), "rb") as file:
                    self._expires_at = self._backend.login_expiry(file.read()) or self._expires_at

    def _renew(self) -> None:
        spec = self._backend.spec
        program = programs.find_any(spec.programs, self._env["PATH"])
        if program and spec.login and spec.login.renew:
            # Not in the worker's tree, whose settings it would obey.
            argv = [program, *spec.login.renew]
            programs.run(argv, timeout=_RENEW_SECONDS, env=self._env, cwd="/")
