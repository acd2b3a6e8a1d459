"""Whether systemd ends a user's processes, and so the tmux server, at logout."""

import os

from node_agent.protocol.errors import TOOL_FAILED
from node_agent.system.process import programs

# It exists only where systemd is the init system.
RUNNING = "/run/systemd/system"

_MANAGER = ["org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager"]
_SETTINGS = ["KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers"]
_SECONDS = 20


def kills_at_logout(user: str) -> bool | None:
    """Ask logind, whose default depends on how it was built. Return None without systemd."""
    if not os.path.isdir(RUNNING):
        return None
    busctl = programs.require("busctl")
    done = programs.run([busctl, "get-property", *_MANAGER, *_SETTINGS], timeout=_SECONDS)
    lines = done.text.splitlines()
    if done.exit_code or len(lines) != len(_SETTINGS):
        raise TOOL_FAILED(f"logind did not say whether it ends tmux at logout: {done.stderr_text}")
    only, excluded = (line.split('"')[1::2] for line in lines[1:])
    if user in (excluded or ["root"]):
        return False
    return user in only if only else lines[0] == "b true"
