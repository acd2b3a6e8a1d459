"""The environment of a confined command."""

import os

from node_agent.workers.sandbox.access import WRITE, Access

# Each leads to a program outside that would act for the worker.
_SOCKETS = (
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "DOCKER_HOST",
    "GPG_AGENT_INFO",
    "KRB5CCNAME",
    "SSH_AGENT_PID",
    "SSH_AUTH_SOCK",
    "STY",
    "TMUX",
    "TMUX_PANE",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
)
_SECRET_ENDINGS = ("KEY", "KEYS", "TOKEN", "CREDENTIALS", "_JWT", "_PAT", "_CUSTOM_HEADERS")
_SECRET_PARTS = ("API_KEY", "PASSW", "SECRET", "_TOKEN_")
# These tools fail if they cannot write their cache.
_CACHES = {
    "GOCACHE": "~/.cache/go-build",
    "UV_CACHE_DIR": "~/.cache/uv",
    "YARN_CACHE_FOLDER": "~/.cache/yarn",
    "npm_config_cache": "~/.npm",
}


def confined(env: dict[str, str], keep: list[str], temp: str, access: Access) -> dict[str, str]:
    """Return `env` without sockets and secrets, and with places that the command can write."""
    inside = {name: text for name, text in env.items() if name in keep or not _is_private(name)}
    for name, usual in _CACHES.items():
        cache = os.path.realpath(env.get(name) or os.path.expanduser(usual))
        if access.of(cache) != WRITE:
            inside[name] = f"{temp}/{name.lower()}"
    return inside | dict.fromkeys(("TMPDIR", "TMUX_TMPDIR", "XDG_RUNTIME_DIR"), temp)


def _is_private(variable: str) -> bool:
    name = variable.upper()
    is_secret = name.endswith(_SECRET_ENDINGS) or any(part in name for part in _SECRET_PARTS)
    return is_secret or name in _SOCKETS
