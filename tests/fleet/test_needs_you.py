"""What needs the user, as `status` and `wait` both tell it, and dismissing a failure."""

import json

import pytest

from node_agent.protocol.workers import WorkerStatus
from tests.support.workers import Site


def headline(pm):
    return pm.ctl("status").stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("fields", "reason", "ending"),
    [
        ({"activity": "working"}, None, None),
        ({"activity": "rate_limited", "agent_error": "429"}, None, None),
        ({"activity": "idle", "reported": "done"}, None, "done"),
        ({"activity": "idle", "reported": "done", "commits_ahead": 0}, "nothing_committed", "done"),
        ({"activity": "idle", "last_message": "Shall I go on"}, "no_report", "needs_input"),
        ({"activity": "idle", "agent_error": "500"}, "agent_error", "needs_input"),
        ({"activity": "needs_input", "question": "Allow?"}, "question", "needs_input"),
        ({"activity": "idle", "reported": "blocked"}, "blocked", "blocked"),
        ({"state": "succeeded"}, "crashed", "crashed"),
        ({"state": "stopped"}, None, "stopped"),
        ({"state": "unknown"}, "unknown", "unknown"),
    ],
)
def test_whatever_needs_the_user_ends_a_wait(fields, reason, ending):
    from node_agent.protocol import attention, wait

    usual = {"node": "n", "session": "s", "job_id": "j", "state": "running", "backend": "codex"}
    worker = WorkerStatus(**usual | fields)
    attention.assess(worker)
    assert (worker.needs_you and worker.needs_you.reason) == reason
    assert wait.ending_of(worker, "done") == ending


def test_a_dismissed_failure_no_longer_needs_you_but_the_next_one_does(local, local_client):
    local_client.launch("train", "exit 3")
    (waited,) = local_client.wait("train").jobs
    assert headline(local) == "1 needs you (!)"

    assert local.ctl_json("status", "train", "--dismiss")["jobs"][0]["dismissed"]
    assert headline(local) == "1 earlier job"
    assert (waited.job.needs_you.reason, waited.job.needs_you.message) == ("failed", "exit code 3")
    assert local_client.wait("train").exit_code() == 2

    local_client.launch("train", "exit 4")
    local_client.wait("train")
    assert headline(local) == "1 needs you (!), 1 earlier job"
    local.ctl("status", "--dismiss", code=64)
    assert "NO_SUCH_SESSION" in local.ctl("status", "typo", "--dismiss", code=1).stderr


def test_what_still_runs_cannot_be_dismissed(local, local_client):
    local_client.launch("leaky", "sleep 600 & exit 0")
    local_client.wait("leaky")
    assert "orca-ctl stop leaky" in local.ctl("status", "leaky", "--dismiss", code=64).stderr


def test_a_dismissal_covers_one_report_of_a_worker(local, local_client, project):
    worker = Site(local, local, project).call(local_client, "fix")
    local.write(worker.status_file, json.dumps({"status": "blocked", "blocker": "No schema"}))
    assert local_client.status("fix", dismiss=True).jobs[0].needs_you is None
    assert headline(local) == "1 to clean up"
    local.write(worker.status_file, json.dumps({"status": "blocked", "blocker": "No key"}))
    assert local_client.status().jobs[0].needs_you.message == "No key"
