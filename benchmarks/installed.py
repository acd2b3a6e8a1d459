"""orca-ctl as users have it. A checkout's would look at every source file to learn its build id."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import outside


def orca_ctl(directory):
    """Install this checkout's wheel in `directory`, and return the script that pip writes."""
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    quiet = ["--quiet", "--disable-pip-version-check", "--root-user-action=ignore"]
    install = ["pip", "install", *offline, *quiet, "--target", directory, outside.CHECKOUT]
    subprocess.run([sys.executable, "-m", *install], check=True)
    # Python looks for packages beside the script first, and so finds these before the checkout's.
    return Path(shutil.copy(f"{directory}/bin/orca-ctl", directory))
