"""The oldest programs that we work with. scripts/test_versions.sh tries the real ones."""

import os
import re

from node_agent.protocol.errors import TOOL_FAILED
from node_agent.system.process import programs

MINIMUM = {"tmux": (2, 7), "git": (2, 18), "codex": (0, 153)}
# Those that we run ourselves, each with the flag that prints its version.
TOOLS = {"tmux": "-V", "git": "--version"}
_SECONDS = 30


def require_minimum(name: str, program: str) -> None:
    """Raise TOOL_FAILED if `program`, which is tmux or git, is older than we need."""
    said = _ask(name, program).text
    if is_too_old(name, said):
        raise TOOL_FAILED(
            shortfall(name, program, said),
            f"Install a newer one (without root: conda install -c conda-forge {name}), put it on "
            "your login's PATH, and run `orca-ctl provision` again.",
        )


def shortfall(name: str, program: str, said: str) -> str:
    """Return the message for a `program` whose version, as given in `said`, is too old."""
    needed = ".".join(map(str, MINIMUM[name]))
    return f"{program} is {said}, and orca-fleet needs {name} {needed} or later"


def first_usable(name: str, path: str) -> str | None:
    """Find the first tmux or git on `path` that runs and is new enough."""
    for directory in filter(os.path.isabs, path.split(":")):
        if program := programs.find(name, directory):
            done = _ask(name, program)
            if not done.exit_code and not is_too_old(name, done.text):
                return program
    return None


def _ask(name: str, program: str) -> programs.Finished:
    return programs.run([program, TOOLS[name]], timeout=_SECONDS)


def is_too_old(name: str, said: str) -> bool:
    # A build from the development branch may give no number.
    found = re.search(r"(\d+)\.(\d+)", said)
    return found is not None and (int(found[1]), int(found[2])) < MINIMUM[name]
