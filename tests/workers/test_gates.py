"""Each gate refuses with its exit code, its reading, its limit and the fix, and leaves nothing."""

import json
import shlex
import shutil
from pathlib import Path

import psutil
import pytest

from tests.support import repositories
from tests.support.machines import ROOMY_ENTRY
from tests.support.waiting import wait_until
from tests.support.workers import Site, drive_node, spawn_words

# The machine that runs the tests may have agents of its own.
ONLY_THIS_HOME = """
import os
from node_agent.system.process import processes
pids, home = processes.pids, os.environ["HOME"]
processes.pids = lambda: {p for p in pids() if processes.environment(p).get("HOME") == home}
"""


def follow(pm, hint, **options):
    """Run the command that a hint shows."""
    pm.ctl(*shlex.split(hint.partition("orca-ctl ")[2]), **options)


def test_the_pms_own_gates(site, local_client):
    pm = site.pm
    for setting, code, exit_code in (
        ({"enabled": False}, "REMOTE_NODE_DISABLED", 3),
        ({"allowed_backends": ["claude"]}, "BACKEND_NOT_ALLOWED", 64),
        ({"max_workers": 0}, "MAX_WORKERS_REACHED", 75),
    ):
        pm.configure("local", **setting)
        error = site.refused(local_client, "fix")
        assert (error.code, error.exit_code) == (code, exit_code)
        follow(pm, error.hint[error.hint.rindex("orca-ctl") :])
    for choices, said in (
        ({"require_verification": True}, "no --verify-cmd"),
        ({"backend": "nonesuch"}, "there is no backend 'nonesuch'"),
        ({"branch": "a..b"}, "cannot be a git branch's name"),
        ({"remote_env": {"ANTHROPIC_API_KEY": "x"}}, "may not set ANTHROPIC_API_KEY"),
        ({"backend": "claude", "command": "claude; id"}, "chaining"),
        ({"receipt_ttl_seconds": 301}, "the PM allows 300 s"),
    ):
        error = site.refused(local_client, "fix", **choices)
        assert error.exit_code == 64
        assert said in error.message
    assert site.refused(local_client, "../fix").exit_code == 64
    site.assert_workers(0)
    assert site.jobs() == []
    assert site.call(local_client, "fix").state == "running"


def test_max_workers_counts_unfinished_workers_of_every_repository(sandbox, site, local_client):
    site.call(local_client, "a")
    other = Site(site.pm, site.pm, repositories.make_project(sandbox, "other"))
    site.configure_project(remote_root=site.root)
    other.call(local_client, "b")
    shown = site.pm.ctl(*spawn_words(site.pm, "c"), cwd=site.project, code=75).stderr
    assert shown.startswith(
        "PARKED_FOR_REMOTE_CAPACITY: refused for now: unfinished workers on local: 2 ("
    )
    local_client.stop("b")
    assert site.call(local_client, "c").state == "running"


def test_a_session_is_unique_across_nodes(site, remote_site, local_client):
    site.call(local_client, "fix")
    error = remote_site.refusal("fix", code=64)
    assert "taken by a spawn to local" in error["message"]
    remote_site.assert_workers(0)


def test_an_entry_of_the_older_scripts_keeps_its_name_and_every_byte(site, local_client):
    names = {"node": "local", "session": "fix", "branch": "b", "remote_branch": "node-local/b"}
    entry = json.dumps({**names, "worker_backend": "codex", "state": "dispatched", "theirs": 1})
    path = site.pm.write(
        site.project / ".git/orchestration/remote-dispatches/local/fix.json", entry
    )
    assert site.refused(local_client, "fix").code == "SESSION_TAKEN"
    site.call(local_client, "other")
    assert path.read_text() == entry


def test_each_reading_past_its_limit_is_a_gap(site, local_client):
    pm = site.pm
    drive_node(pm, "import os\nos.getloadavg = lambda: (0, 0, 7.5)")
    for setting, reading in (
        ({"load_threshold": 7}, "a 15-minute load of 7.5; load_threshold is 7"),
        ({"min_free_memory_percent": 100}, "of its memory free; min_free_memory_percent is 100"),
        ({"min_free_disk_gb": 900_000}, f"GB free at {site.root}; min_free_disk_gb is 900000"),
        ({"active_session_cap": 0}, "started by hand); active_session_cap is 0"),
    ):
        pm.configure("local", **{**ROOMY_ENTRY, **setting})
        error = site.refused(local_client, "fix")
        assert (error.code, error.exit_code) == ("REMOTE_NODE_CAPACITY_DENIED", 4)
        assert reading in error.message
        assert f"orca-ctl config set -n local {next(iter(setting))} " in error.hint
    pm.configure("local", load_threshold=1)
    report = site.probe(code=4)
    assert (report["status"], report["reason"]) == ("capacity_denied", error.code)
    assert len(report["gaps"]) == 2
    site.assert_workers(0)


def test_agents_started_by_hand_count_but_not_their_helpers_or_our_workers(site, local_client):
    pm = site.pm
    drive_node(pm, ONLY_THIS_HOME)
    claude = pm.add_program("claude", Path(shutil.which("bash")))
    by_hand = pm.start(claude, "-c", "claude -c 'echo ready; read -r'; true")
    assert by_hand.stdout.readline() == b"ready\n"
    pm.add_program("wrapper", "claude -c 'touch ready; sleep 600; true'")
    worker = site.call(local_client, "a", command="wrapper")
    wait_until(Path(worker.worktree, "ready").exists)
    report = local_client.probe(local_project=str(site.project))
    assert (report.hand_started_sessions, report.active_sessions) == (1, 2)
    pm.configure("local", active_session_cap=2)
    assert "2 agent sessions (1 started by hand)" in site.refused(local_client, "b").message
    by_hand.communicate(b"\n")
    assert site.call(local_client, "b").state == "running"


@pytest.mark.parametrize(("skew", "refused"), [(-200, True), (200, True), (110, False)])
def test_clocks_may_differ_by_two_minutes(site, local_client, skew, refused):
    drive_node(site.pm, f"import time\nnow = time.time\ntime.time = lambda: now() + {skew}")
    if refused:
        error = site.refused(local_client, "fix")
        assert (error.code, error.exit_code) == ("REMOTE_NODE_CLOCK_SKEW", 3)
        assert ("ahead of" if skew > 0 else "behind") in error.message
    else:
        assert site.call(local_client, "fix", receipt_ttl_seconds=100).state == "running"


def test_workers_admitted_a_moment_ago_count_against_memory(site, local_client):
    readings = "resources.memory = lambda: (40 << 30, 11 << 30)"
    drive_node(site.pm, f"from node_agent.system.process import resources\n{readings}")
    site.pm.configure("local", max_workers=9)
    no_budget = {"SPAWN_WORKER_MEM_BUDGET_BYTES": None}
    site.spawn("a", env=no_budget)
    site.spawn("b", env=no_budget)
    refused = site.pm.ctl(*spawn_words(site.pm, "c"), cwd=site.project, env=no_budget, code=4)
    assert refused.stderr.startswith(
        "PARKED_FOR_MEMORY: refused for now: local has 11.0 GiB available, 6.0 promised to new "
        "workers; a worker needs 3.0 on top of a reserve of 4.0"
    )
    turned_off = {"SPAWN_WORKER_MEM_BUDGET_BYTES": "0"}
    assert site.call(local_client, "c", remote_env=turned_off).state == "running"


def test_setup_runs_first_and_its_failure_is_shown_and_undone(site, local_client):
    site.pm.set_env(ANTHROPIC_API_KEY="sk-secret")
    left_behind = site.pm.home / "daemon"
    daemon = f"setsid sleep 600 >/dev/null & echo $! > {left_behind}"
    site.configure_project(setup_command=f"{daemon}; echo no $ANTHROPIC_API_KEY wheel >&2; exit 7")
    error = site.refused(local_client, "fix")
    assert (error.code, error.exit_code) == ("SETUP_FAILED", 3)
    assert error.message == "setup_command exited 7, and nothing was started\n  no wheel"
    pid = int(left_behind.read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    site.assert_workers(0)

    site.configure_project(setup_command="git switch -qc elsewhere")
    assert site.refused(local_client, "fix").code == "NOT_ISOLATED"
    site.assert_workers(0)

    site.configure_project(setup_command="echo $GREETING > made")
    made = site.call(local_client, "fix", command="mv made used", remote_env={"GREETING": "hi"})
    wait_until(Path(made.worktree, "used").exists)
    assert Path(made.worktree, "used").read_text() == "hi\n"


def test_provision_makes_a_missing_clone(pm, node, project):
    words = spawn_words(node, "fix")
    assert "REMOTE_NODE_ROOT_MISSING" in pm.ctl(*words, cwd=project, code=3).stderr
    made = pm.ctl_json(*words, "--provision", cwd=project)
    assert Path(made["worktree"], "README.md").is_file()


def test_the_base_comes_from_origins_head_or_from_the_pm(sandbox, local, local_client):
    site = Site(local, local, repositories.make_project(sandbox, branch="master"))
    assert local_client.probe(local_project=str(site.project)).base_branch == "master"
    assert site.call(local_client, "a").base_sha == local.git(site.project, "rev-parse", "HEAD")

    tip = repositories.commit(local, site.project, {"more": "text"})
    local.git(site.project, "push", "-q")
    shutil.copytree(site.root / ".git", sandbox.root / "origins.old/origins/project.git")
    local.git(
        site.root, "remote", "set-url", "origin", sandbox.root / "origins.old/origins/project"
    )
    assert local_client.probe(local_project=str(site.project)).reason == "REMOTE_NODE_BASE_MISMATCH"
    assert site.refused(local_client, "b").code == "REMOTE_NODE_BASE_MISMATCH"
    shutil.rmtree(sandbox.root / "origins.old")
    assert site.refused(local_client, "b").code == "REMOTE_NODE_GIT_FETCH_FAILED"
    site.configure_project(git_source="pm")
    assert site.call(local_client, "b").base_sha == tip


def test_a_probe_reports_every_reading_and_changes_nothing(remote_site):
    site, node = remote_site, remote_site.node
    node.write(node.config_dir / "team.settings.json", json.dumps({"env": {"KEY": "sk-secret"}}))

    def files():
        # What the login shell adds is cached, by whichever command asks first.
        found = (path for path in node.home.rglob("*") if path.name != "interactive-login.json")
        return {path for path in found if ".git" not in path.parts and not path.is_dir()}

    before = files()
    report = site.probe()
    assert files() == before
    assert (report["status"], report["reason"], report["gaps"]) == ("ok", None, [])
    assert report["base_sha"] == node.git(site.root, "rev-parse", "HEAD")
    assert None not in [report[key] for key in report if key != "reason"]
    assert {"team": 3, "backend:custom": 3}.items() <= {
        room["provider"]: room["limit"] for room in report["providers"]
    }.items()
    shown = site.pm.ctl("probe", "-n", "gpu1", "--worker-backend", "zcode", code=3)
    assert shown.stdout.startswith("gpu1: precondition failed\n")
    assert "team: 0 of 3 held" in shown.stdout
    assert shown.stderr.startswith("REMOTE_NODE_PRECONDITION: zcode was not found on gpu1")
    shutil.rmtree(site.root)
    assert site.pm.ctl_json("probe", "-n", "gpu1", code=3)["reason"] == "REMOTE_NODE_ROOT_MISSING"


def test_a_probe_installs_nothing_and_one_that_crashes_is_65(pm, project):
    pm.configure("local", **ROOMY_ENTRY)
    site = Site(pm, pm, project)
    assert site.probe(code=3)["reason"] == "REMOTE_NODE_SKILL_VERSION_MISMATCH"
    assert not (pm.home / ".local/share/orca-fleet").exists()
    pm.install()
    drive_node(pm, "import os\nos.getloadavg = lambda: 1 / 0")
    assert site.probe(code=65)["status"] == "unreachable"
    assert site.refusal("fix", code=65)["code"] == "REMOTE_NODE_UNREACHABLE"
    site.assert_workers(0)
