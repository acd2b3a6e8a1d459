"""Starting the process that runs `notify_command`, and the settings that it needs to do so."""

import fcntl
import os
from contextlib import suppress

from node_agent.events import places
from node_agent.events.journal import Journal
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.system import config
from node_agent.system.process.ownership import TAG
from node_agent.system.store import durable, skill_roots

_LOCK = "notify.lock"
# With a tag of its own, the process is not taken for one that a job has left behind.
OWN_TAG = {TAG: "notify"}


class _Settings(durable.Record, kw_only=True):
    """What the PM last said about this node, for when no PM is connected."""

    is_cache = True

    name: str
    config_dir: str | None = None
    shell_init: str | None = None


def note_settings(settings: NodeSettings, only_for: Journal | None = None) -> None:
    noted = _Settings(
        name=settings.name, config_dir=settings.config_dir, shell_init=settings.shell_init
    )
    for journal in [only_for] if only_for else places.everywhere():
        if durable.read_if_intact(_settings_path(journal), _Settings) != noted:
            with suppress(OSError):
                durable.write_json(_settings_path(journal), noted, sync=False)


def settings_for(journal: Journal) -> NodeSettings:
    if noted := durable.read_if_intact(_settings_path(journal), _Settings):
        return NodeSettings(noted.name, noted.config_dir, shell_init=noted.shell_init)
    return NodeSettings(os.uname().nodename, skill_roots.config_dir([]))


def command_in(settings: NodeSettings) -> str | None:
    if not config.mentions(settings, b'"notify_command"'):
        return None
    return (config.node_config(settings).notify_command or "").strip() or None


def is_wanted(journal: Journal) -> bool:
    try:
        return command_in(settings_for(journal)) is not None
    except OrcaError:
        return True  # The config may be in an editor just now. If it stays wrong, `doctor` says so.


def start(journal: Journal) -> None:
    """Start the process, unless it runs. If that fails, the next event or reader tries again."""
    from node_agent.system.process import background, login

    with suppress(OSError, RuntimeError), open(f"{journal.directory}/{_LOCK}", "ab") as lock:
        # The child inherits the lock, so no second one is started while the first starts up.
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        background.start(
            "notify", journal.directory, tag=OWN_TAG[TAG], lock_fd=lock.fileno(), env=login.seed()
        )


def _settings_path(journal: Journal) -> str:
    return f"{journal.directory}/settings.json"
