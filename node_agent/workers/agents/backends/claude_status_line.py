"""Claude Code's status line, the only place where it tells its cost and quota while it runs."""

import shlex
from contextlib import suppress
from typing import Any

from node_agent.jobs.registry import Job
from node_agent.system.store.beneath import read_untrusted
from node_agent.workers.agents import hook_server
from node_agent.workers.agents.history import lines

_MAX_BYTES = 64 << 10


def setting(job: Job, users_own: object) -> dict[str, Any]:
    """Return a `statusLine` that saves its input, and then runs the user's own if they have one."""
    path, new = shlex.quote(_path(job)), shlex.quote(f"{_path(job)}.new")
    command = f"cat > {new} && mv -f {new} {path}"
    if isinstance(users_own, dict) and isinstance(users_own.get("command"), str):
        return users_own | {"command": f"{command} && exec < {path}\n{users_own['command']}"}
    return {"type": "command", "command": command}


def read(job: Job) -> dict[str, Any]:
    """Return what Claude Code last gave its status line. It may be gone once the job ends."""
    with suppress(OSError):
        return lines.decode(read_untrusted(_path(job), _MAX_BYTES)) or {}
    return {}


def _path(job: Job) -> str:
    return f"{hook_server.directory_of(job)}/claude-status.json"
