"""Building the archive with no package index, and running it under the wrong Python."""

import shutil
import sys

from controller.archive import building
from tests.support import builds


def test_with_no_package_index_the_node_local_gets_the_installed_libraries(pm):
    shutil.rmtree(pm.home / ".cache/orca-fleet")
    ran = pm.ctl("run", "-n", "local", "--", "echo hello", env={"PIP_NO_INDEX": 1})
    assert ran.stdout == "hello\n"
    assert "using those installed here" in ran.stderr


def test_under_the_wrong_python_the_archive_says_so_in_one_line(pm):
    minor = 11 if sys.version_info.minor == 12 else 12
    other = building.Target(minor, *builds.THIS_TARGET[1:])
    builds.seed_cache(pm.home, other)
    (archive,) = pm.home.glob(f".cache/orca-fleet/archives/*-{other}/orca-node.pyz")

    said = pm.run(sys.executable, "-S", archive, "status", code=3).stderr

    assert said.count("\n") == 1 and f"is for {other}" in said
