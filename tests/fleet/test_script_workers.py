"""Workers that the older dispatch scripts started, and pull requests that only the PM can see."""

import json
from shutil import disk_usage

import pytest

from node_agent.protocol.errors import OrcaError
from node_agent.workers.admission.lease_files import key
from tests.support import gh
from tests.support.orca_app import FakeOrcaApp
from tests.support.workers import Site


def leave_entry(site, session):
    """Write the ledger entry of a worker as the scripts do, and return its STATUS.json's path."""
    status_file = site.root / f".claude/worktrees/{session}/STATUS.json"
    entry = {
        "schema": "multi-agent-orchestration.remote-dispatch.v1",
        "node": site.node.name,
        "session": session,
        "branch": session,
        "remote_branch": f"node-{site.node.name}/{session}",
        "worker_backend": "codex",
        "remote": {"root": str(site.root), "skill_root": "/s", "status_file": str(status_file)},
        "spawned_at_epoch": 1767225600,
        "last_poll_at_epoch": None,
        "state": "dispatched",
    }
    ledger = site.project / ".git/orchestration/remote-dispatches" / site.node.name
    site.pm.write(ledger / f"{session}.json", json.dumps(entry))
    return status_file


@pytest.fixture
def site(pm, local, project):
    return Site(pm, local, project)


@pytest.mark.parametrize("how", ["flag", "directory"])
def test_their_workers_are_shown_with_their_reports(site, how):
    pm = site.pm
    pm.write(leave_entry(site, "busy"), '{"status": "running", "phase": "tests"}')
    pm.write(leave_entry(site, "over"), '{"status": "Completed"}')
    leave_entry(site, "lost")
    pm.tmux("new-session", "-ds", "busy", "sleep 600")
    if how == "flag":
        jobs = pm.ctl_json("status", "--local-project", site.project)["jobs"]
    else:
        jobs = pm.ctl_json("status", cwd=pm.write(site.project / "src/a", "").parent)["jobs"]
    assert {job["session"]: (job["state"], job["reported"], job["holds_slot"]) for job in jobs} == {
        "busy": ("running", "running", True),
        "over": ("succeeded", "done", False),
        "lost": ("orphaned", None, False),
    }
    assert {job["tool"] for job in jobs} == {"dispatch-scripts"}
    assert "(the dispatch scripts) started it" in pm.ctl("status", "busy").stdout


def test_their_workers_count_until_they_finish(site, local_client):
    site.pm.configure("local", max_workers=1)
    status_file = leave_entry(site, "old")
    site.pm.tmux("new-session", "-ds", "old", "sleep 600")
    error = site.refused(local_client, "new")
    assert (error.exit_code, "1 (old)" in error.message) == (75, True)
    site.pm.write(status_file, '{"status": "done"}')
    assert site.call(local_client, "new").state == "running"


def test_one_in_an_orca_terminal_is_judged_by_its_lease(site, local_client):
    def state():
        (job,) = site.pm.ctl_json("status", cwd=site.project)["jobs"]
        return job["state"], job["holds_slot"]

    app = FakeOrcaApp(site.node, "orca-ide")
    app.set(tabs={"t": {}})
    leave_entry(site, "old")
    assert state() == ("unknown", True)
    lease = {"state": "active", "provider": "glm", "session": "old"}
    lease |= {"transport": "orca_terminal", "resource_handle": "term_0_t"}
    leases = site.root / ".git/orchestration/provider-leases"
    site.node.write(leases / key("glm") / f"{key('old')}.json", json.dumps(lease))
    assert state() == ("running", True)
    app.restart()
    assert state() == ("orphaned", False)


def test_status_asks_the_gh_of_the_pm_where_the_node_has_none(pm, node, project):
    site = Site(pm, node, project)
    site.spawn("ours")
    leave_entry(site, "theirs")
    pulls = [(7, "node-gpu1/ours"), (8, "node-gpu1/theirs")]
    gh.install(pm, *(gh.pull(number, "OPEN", branch, "a" * 40) for number, branch in pulls))
    jobs = pm.ctl_json("status", "--full")["jobs"]
    assert {job["session"]: (job["pr_state"], job["pr_number"]) for job in jobs} == {
        "ours": ("open", 7),
        "theirs": ("open", 8),
    }
    assert {job["pr_state"] for job in pm.ctl_json("status")["jobs"]} == {None}


def test_status_reports_the_disk_of_a_workdir(local, local_client):
    assert local_client.status(workdir="/dev").machine.disk_total_bytes == disk_usage("/dev").total
    with pytest.raises(OrcaError, match="absent"):
        local_client.status(workdir="absent")
