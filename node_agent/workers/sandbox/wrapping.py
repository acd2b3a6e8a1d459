"""Turning any command into one that runs in a worker's sandbox."""

from collections.abc import Sequence

from node_agent.protocol.backends import SPECS
from node_agent.system.store import build, paths
from node_agent.workers.sandbox.confinement import Confinement


def wrap(
    confined: Confinement,
    argv: Sequence[str],
    *,
    tree: str | None = None,
    workdir: str | None = None,
    writable: Sequence[str] = (),
    readable: Sequence[str] = (),
    hidden: Sequence[str] = (),
    variables: Sequence[str] = (),
    offline: bool = False,
) -> list[str]:
    """Return a command that runs `argv` confined, or else exits 126 without running it.

    Start it in `/`: in the tree, an empty entry of LD_LIBRARY_PATH would load the worker's code
    before the sandbox closes. It moves to `workdir`, or else to the tree, once it is inside.

    It keeps its descriptors and its environment, but for sockets and for secrets that are not
    among `variables`. `tree` is writable in place of the worker's own. `offline` also cuts the
    network, where the level can.
    """
    built_in = [spec.state_variable for spec in SPECS.values() if spec.state_variable]
    options = {
        "bubblewrap": [confined.bubblewrap] if confined.level == "bubblewrap" else [],
        "landlock": [str(confined.landlock_abi)],
        "home": [paths.home()],
        "workdir": [workdir or tree or confined.tree],
        "temp": [confined.temp_dir],
        "write": [tree or confined.tree, confined.temp_dir, *confined.writable, *writable],
        "read": [*confined.readable, *readable],
        "hide": [*confined.hidden, *hidden],
        "hide-named": [*built_in, *confined.added_state_variables],
        "keep": [*confined.variables, *variables],
        "gpus": ["yes"] if confined.gpus else [],
        "offline": ["yes"] if offline else [],
    }
    words = [f"{name}={value}" for name, values in options.items() for value in values]
    return [*build.entry_argv("confine"), *words, "--", *argv]
