"""Where things live. Paths are plain strings, because importing pathlib costs start-up time."""

import os
import sys


def home() -> str:
    # The same as expanduser's answer, which took a quarter of the queue's time.
    return os.environ.get("HOME", "").rstrip("/") or os.path.expanduser("~")


def config_dir() -> str:
    chosen = os.environ.get("ORCA_CONFIG_DIR")
    return os.path.abspath(os.path.expanduser(chosen)) if chosen else f"{home()}/.config/orca-fleet"


def config_file() -> str:
    chosen = os.environ.get("MULTI_AGENT_ORCHESTRATION_PERSONAL_CONFIG")
    if chosen:
        return os.path.abspath(os.path.expanduser(chosen))
    return f"{config_dir()}/orchestration-personal.json"


def install_dir() -> str:
    return f"{home()}/.local/share/orca-fleet"


def launchers_dir() -> str:
    """Return the directory where the installer records how to start each build on this host."""
    # A Mac's host name changes with the network.
    name = "this-mac" if sys.platform == "darwin" else os.uname().nodename
    return f"{install_dir()}/launchers/{name}"


def cache_dir() -> str:
    return f"{home()}/.cache/orca-fleet"


def state_dir() -> str:
    return f"{home()}/.local/state/orca"


def pm_state_dir() -> str:
    return f"{state_dir()}/pm"


def sandboxes_dir() -> str:
    """Return its real path, since that is how agents name the files that they write in it."""
    return os.path.realpath(f"{state_dir()}/sandboxes")


def remote_fleet_dir() -> str:
    return f"{home()}/.local/state/remote-fleet"


def resolve(path: str, pm_home: str | None = None) -> str:
    """Make absolute a path that the PM typed: relative to our home, or starting with `~`.

    `pm_home` is what the PM's shell may have made of `~`; it means ours unless we have it too.
    """
    if pm_home and f"{path}/".startswith(f"{pm_home}/") and not os.path.isdir(pm_home):
        path = "~" + path[len(pm_home) :]
    if path.startswith("~"):
        path = os.path.expanduser(path)
    return (path if path.startswith("/") else f"{home().rstrip('/')}/{path}").rstrip("/") or "/"
