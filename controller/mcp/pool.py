"""Which nodes the MCP tools accept as `host`."""

import os

from controller import config
from node_agent.protocol.errors import USAGE

_ALLOW_LIST = "REMOTE_FLEET_HOSTS"


def offered_hosts() -> list[str]:
    """The hosts that tools accept: those of the user's allow-list, or else every known node."""
    if not _has_allow_list():
        return config.known_nodes()
    names = (name.strip() for name in os.environ[_ALLOW_LIST].split(","))
    return list(dict.fromkeys(filter(None, names)))


def _has_allow_list() -> bool:
    return bool(os.environ.get(_ALLOW_LIST, "").strip())


def require_offered(host: str) -> None:
    if host in offered_hosts():
        return
    if _has_allow_list():
        raise USAGE(
            f"{host[:100]!r} is not in {_ALLOW_LIST}",
            "orca_nodes lists those that are. The user adds one in this server's environment.",
        )
    raise USAGE(
        f"{host[:100]!r} is neither a configured node nor an alias in the ssh config",
        "orca_nodes lists them. The user adds one with: orca-ctl provision -n NODE",
    )
