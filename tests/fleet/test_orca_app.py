"""The ORCA desktop app, through a stand-in for its command line."""

import os
import pty
import sys

from tests.support.orca_app import FakeOrcaApp
from tests.support.waiting import wait_until
from tests.support.workers import Site

USUAL = "orca" if sys.platform == "darwin" else "orca-ide"
FORCED = ("--force-with-reason", "a test")


def test_it_gets_the_repository_and_a_terminal_that_cleanup_closes(sandbox, pm, project):
    node = sandbox.add_node(home="a home")
    app = FakeOrcaApp(node, USUAL)
    site = Site(pm, node, project, node.home / "orca/project")
    assert "warning" not in pm.ctl("provision", cwd=project).stderr
    assert app["repos"] == [str(site.root)]

    worktree = site.spawn("fix")["worktree"]
    assert site.spawn("fix")["repeated"]
    (terminal,) = app["tabs"].values()
    assert terminal["worktree"] == worktree
    ours, theirs = pty.openpty()
    screen = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    node.start("sh", "-c", terminal["command"], env={"TERM": "xterm"}, **screen)
    wait_until(lambda: node.tmux("list-clients", "-F", "#S") == "fix")
    os.close(ours)
    os.close(theirs)

    pm.ctl("stop", "fix")
    pm.ctl("spawn", "fix", "--resume")
    pm.ctl("cleanup", "fix", "--dry-run", *FORCED)
    assert len(app["tabs"]) == 2
    assert "warning" not in pm.ctl("cleanup", "fix", *FORCED).stderr
    assert app["tabs"] == {}


def test_a_restart_a_stopped_app_and_nonsense_cost_at_most_a_warning(local, project):
    app = FakeOrcaApp(local, "orca-dev")
    local.write(".profile", "export ORCA_CLI_COMMAND=orca-dev\n", append=True)
    site = Site(local, local, project)
    app.set(running=False)
    stopped = local.ctl("provision", cwd=project).stderr
    assert "the ORCA app did not register the repository: it is not running" in stopped
    app.restart()
    local.ctl("provision", cwd=project)

    users_own = {"own": {"worktree": site.spawn("fix")["worktree"]}}
    assert len(app["tabs"]) == 1
    app.set(tabs=app["tabs"] | users_own)
    app.restart()
    assert "warning" not in local.ctl("cleanup", "fix", *FORCED).stderr
    assert app["tabs"] == users_own

    site.spawn("next")
    local.add_program("orca-dev", "echo Segmentation fault; exit 139")
    assert "did not close its terminal" in local.ctl("cleanup", "next", *FORCED).stderr
    spawning = site.start_spawn("last")
    assert b"did not open a terminal" in spawning.communicate(timeout=120)[1]
    assert spawning.returncode == 0
    site.assert_workers(1)
