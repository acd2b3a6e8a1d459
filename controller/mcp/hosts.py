"""Which nodes the MCP tools may use, and which one a call means when it gives no `host`."""

import os

from controller import config
from controller.client.opener import Opener
from controller.fleet.fleet import Fleet
from node_agent.protocol.errors import USAGE

AUTO = "auto"
_ALLOW_LIST = "REMOTE_FLEET_HOSTS"


def offered_hosts() -> list[str]:
    """Return the hosts that tools accept: those of the allow-list, or else every known node."""
    if not _has_allow_list():
        return config.known_nodes()
    names = (name.strip() for name in os.environ[_ALLOW_LIST].split(","))
    return list(dict.fromkeys(filter(None, names)))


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


def fleet_of(host: str | None, opener: Opener) -> Fleet:
    """Return the fleet of `host` alone, or else of all the offered nodes that are in use."""
    if host is not None and host != AUTO:
        require_offered(host)
        return Fleet([host], _opener=opener)
    whole = Fleet(_opener=opener)
    offered, in_use = offered_hosts(), whole.nodes()
    names = offered if _has_allow_list() else [name for name in in_use if name in offered]
    if not names:
        raise USAGE(
            "no node is configured",
            "Pass a host that orca_nodes lists. The user adds one with: orca-ctl provision -n NODE",
        )
    return whole if names == in_use and not _has_allow_list() else Fleet(names, _opener=opener)


def only_host(fleet: Fleet) -> str:
    """Return the fleet's only node, or its only configured one. Paths differ, so never guess."""
    names = fleet.nodes()
    configured = [name for name in names if name in config.nodes()] if len(names) > 1 else names
    if len(configured) != 1:
        raise USAGE("say which host", f"Pass host: {', '.join(names)}.")
    return configured[0]


def _has_allow_list() -> bool:
    return bool(os.environ.get(_ALLOW_LIST, "").strip())
