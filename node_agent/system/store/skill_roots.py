"""The config directory that the PM's `skill_root` setting gives this node, saved for `orca-node`.

Only the PM knows that setting, and a person on the node must meet the same limits and policy.
"""

from collections.abc import Sequence
from contextlib import suppress

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.system.store import durable, paths


class _Noted(durable.Record):
    config_dir: str
    if_damaged = "Delete it, then run any orca-ctl command for this node, which writes it again."


def note(settings: NodeSettings) -> None:
    """Save the directory that a controller has named.

    It never fails, so that a full disk stops no call.
    """
    path = _path(settings.name)
    with suppress(OSError, OrcaError):
        noted = durable.read_record(path, _Noted)
        if settings.config_dir is None:
            if noted:
                durable.remove_file(path)
        elif noted is None or noted.config_dir != settings.config_dir:
            durable.write_json(path, _Noted(settings.config_dir))


def config_dir(names: Sequence[str]) -> str | None:
    """Return the directory saved for the first of `names` that has one.

    A node that has no name yet takes any saved directory.
    """
    files = (file for file in sorted(durable.list_directory(_directory())) if file[0] != ".")
    candidates = map(_path, names) if names else (f"{_directory()}/{file}" for file in files)
    noted = (durable.read_record(path, _Noted) for path in candidates)
    return next((found.config_dir for found in noted if found), None)


def _path(name: str) -> str:
    return f"{_directory()}/{name.replace('/', '-')}.json"


def _directory() -> str:
    return f"{paths.state_dir()}/skill-roots"
