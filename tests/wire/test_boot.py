"""Starting a process of an installed build."""

import shutil

from tests.support import outside


def test_a_build_that_gc_removes_under_a_starting_server_says_so_without_a_traceback(local):
    (site,) = local.home.glob(".local/share/orca-fleet/builds/*/site-packages")
    for removed in (site.parent / "manifest", *site.glob("*.pack")):
        removed.unlink()
    shutil.rmtree(site / "node_agent/system")
    started = local.run(outside.PYTHON, "-IS", site / "node_agent/boot.py", "serve", code=1)
    assert started.stderr == "this build of orca-node has been removed\n"
