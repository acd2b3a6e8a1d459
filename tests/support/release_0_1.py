"""Release 0.1 itself, taken from git history, to run beside the code under test."""

import shutil
import subprocess
import sys
from functools import cache

from node_agent.system.store.locks import locked
from tests.support import builds, outside

COMMIT = "2108c99"
PROGRAM = "orca-ctl-0.1"

_DIRECTORY = outside.CACHE / f"release-{COMMIT}"
_BUILD_ITS_ARCHIVE = f"""
from pathlib import Path
from controller import bundle
bundle.archive(bundle.Target.parse("{builds.THIS_TARGET}"), Path("cache").resolve())
"""


@cache
def checkout():
    """A directory with the release's sources, and in `cache/` its archive for this machine."""
    with locked(f"{_DIRECTORY}.lock", 600):
        if not (_DIRECTORY / "complete").exists():
            shutil.rmtree(_DIRECTORY, ignore_errors=True)
            _DIRECTORY.mkdir()
            export = ["git", "archive", COMMIT, "controller", "node_agent", "build"]
            exported = subprocess.run(export, cwd=outside.CHECKOUT, capture_output=True)
            if exported.returncode:
                outside.give_up(f"commit {COMMIT} is not in this clone: {exported.stderr}")
            subprocess.run(["tar", "-x"], input=exported.stdout, cwd=_DIRECTORY, check=True)
            build = [sys.executable, "-c", _BUILD_ITS_ARCHIVE]
            subprocess.run(build, cwd=_DIRECTORY, env=outside.ENVIRON, check=True)
            (_DIRECTORY / "complete").touch()
    return _DIRECTORY


def add_to(pm):
    """Put the release's orca-ctl on the PM's PATH as `PROGRAM`. It installs its own build."""
    shutil.copytree(checkout() / "cache", pm.home / ".cache/orca-fleet", dirs_exist_ok=True)
    pm.add_program(
        PROGRAM,
        f"#!{sys.executable}\nimport sys\nsys.path[0] = {str(checkout())!r}\n"
        "from controller.main import main\nmain()\n",
    )
