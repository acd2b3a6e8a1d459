"""The campaign must not hang the product by itself."""

import sys

import pytest

from campaign import moments
from tests.support import outside

FORKING = """
import os, sys, tripwire
tripwire.install(sys.argv[1], lambda target: True)
if os.fork() == 0:
    os.mkdir("by-the-child")
    os._exit(0)
os.wait()
os.mkdir("by-the-parent")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the campaign needs Linux")
def test_a_step_that_both_sides_of_a_fork_reach_strikes_once_and_halts_neither_for_good(pm):
    (pm.directory / "orders").mkdir()
    env = {"PYTHONPATH": outside.CHECKOUT / "campaign/programs", "PYTHONDONTWRITEBYTECODE": 1}
    struck = []
    with moments.at_step(pm, "anyone", 2, struck.append):
        pm.run(sys.executable, "-c", FORKING, pm.directory, env=env, cwd=pm.home)
    assert len(struck) == 1
    assert (pm.home / "by-the-parent").is_dir()
