"""`collect --verify` tests one commit, and `status` remembers the result for that commit."""

import pytest

from tests.repos.conftest import Worker
from tests.support.waiting import wait_until
from tests.support.workers import Site

CHECK = "grep -q good feature.py"
# Holds the first run until the test lets it go on.
PAUSE = "touch ~/began; until test -e ~/go; do sleep 0.05; done"


@pytest.mark.parametrize("meanwhile", ["commits", "edits and undoes"])
def test_what_the_worker_does_meanwhile_is_not_what_is_verified(hire, meanwhile):
    undo = "; s=$?; git checkout -q feature.py; exit $s" * (meanwhile != "commits")
    worker = hire(verify_cmds=[f"{PAUSE}; {CHECK}{undo}"])
    bad = worker.commit({"feature.py": "bad"})
    collect = worker.pm.start("orca-ctl", "collect", "fix", "--verify")
    wait_until((worker.node.home / "began").exists)
    refused = worker.pm.ctl("cleanup", "fix", code=1).stderr

    (worker.commit if meanwhile == "commits" else worker.write)({"feature.py": "good"})
    worker.node.write("go", "")

    assert collect.wait(120) == 1
    assert worker.on_pm("rev-parse", "node-local/fix") == bad
    assert "verify commands are running" in refused
    worker.site.assert_workers(1)


def test_uncommitted_files_are_left_out_and_the_setup_command_runs_again(local, project):
    site = Site(local, local, project)
    site.configure_project(setup_command="mkdir .venv && echo '*' > .venv/.gitignore")
    with local.client("local") as client:
        worker = Worker(site, client, verify_cmds=["test -d .venv", CHECK])
        worker.write({"feature.py": "good"})
        done = client.collect("fix", verify=True)
    assert [result.exit_code for result in done.verification] == [0, 2]
    assert "fresh checkout" in done.warnings[0] and (worker.path / "feature.py").exists()


def test_a_clean_worktree_is_used_with_what_the_worker_installed(hire):
    worker = hire(verify_cmds=["test -f node_modules/left-pad"])
    worker.commit({".gitignore": "node_modules\n"})
    worker.write({"node_modules/left-pad": "x"})
    assert worker.client.collect("fix", verify=True).verified


def test_a_failed_verify_needs_you_until_there_is_another_commit(hire):
    worker = hire(verify_cmds=[CHECK])
    worker.commit({"feature.py": "bad"})
    worker.report("done")
    worker.client.collect("fix", verify=True)

    assert f"`{CHECK}` exited 1" in worker.pm.ctl("status", "fix").stdout
    assert worker.client.status().jobs[0].needs_you.reason == "verify_failed"
    worker.pm.ctl("wait", "fix", code=2)

    worker.commit({"feature.py": "good"})
    assert (worker.status().verified, worker.status().needs_you) == (None, None)
    worker.client.collect("fix", verify=True)
    assert worker.status().verified is True
