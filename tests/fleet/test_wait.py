"""`wait`, on jobs and on `custom` workers."""

import json
import os
import signal

import pytest

from node_agent.protocol.outcomes import outcome_of
from node_agent.protocol.workers import WorkerStatus
from tests.support.waiting import wait_until
from tests.support.workers import Site

UNTIL_GO = "while [ ! -e ~/go ]; do sleep 0.1; done"


def outcomes(reply):
    return [(job["session"], job["outcome"]) for job in reply["jobs"]]


def test_it_tells_endings_apart_and_a_timeout_stops_nothing(local, local_client):
    commands = {"ok": "true", "bad": "echo boom; exit 3", "killed": "kill -9 $$"}
    for session, command in (commands | dict.fromkeys(["halted", "slow"], "sleep 600")).items():
        local_client.launch(session, command)
    local_client.stop("halted")

    ended = local_client.wait([*commands, "halted"])
    assert {job.session: job.outcome for job in ended.jobs} == {
        "ok": "done",
        "bad": "failed",
        "killed": "crashed",
        "halted": "stopped",
    }
    assert local.ctl("wait", "ok").stdout == "ok on local: done\n"
    assert "failed, exit code 3\n  boom" in local.ctl("wait", "ok", "bad", code=2).stdout
    late = local.ctl_json("wait", "slow", "ok", "--timeout", "0", code=124)
    assert outcomes(late) == [("ok", "done"), ("slow", "timed_out")]
    assert local_client.status("slow").jobs[0].state == "running"
    first = local.ctl_json("wait", "slow", "ok", "--any")
    assert outcomes(first) == [("ok", "done"), ("slow", "pending")]
    assert "NO_SUCH_SESSION" in local.ctl("wait", "slow", "typo", code=1).stderr
    local.ctl("wait", "slow", "--timeout", "nan", code=64)
    local.ctl("wait", "slow", "-n", "no-such-host", code=65)


def test_it_rides_out_a_dropped_link_and_keeps_to_the_job_that_it_saw(sandbox, local):
    far = sandbox.add_node("far", relay=True)
    local.ctl_json("launch", "there", "-n", "far", "--", f"{UNTIL_GO}; exit 5")
    local.ctl_json("launch", "sign", "-n", "far", "--", "true")
    local.ctl_json("launch", "here", "-n", "local", "--", UNTIL_GO)
    waiting = local.start("orca-ctl", "wait", "there", "sign", "here", text=True)
    assert waiting.stdout.readline() == "sign on far: done\n"

    far.relay.refusing = True
    far.relay.cut()
    assert "trying again until it is back" in waiting.stderr.readline()
    local.write("go", "")
    assert waiting.stdout.readline() == "here on local: done\n"
    far.write("go", "")
    local.configure("direct", ssh_alias="direct")
    entry = far.host_entry().replace("far", "direct", 1).replace(str(far.relay.port), str(far.port))
    local.write(local.ssh_config, entry + local.ssh_config.read_text())
    local.ctl("wait", "there", "-n", "direct", code=2)
    local.ctl_json("launch", "there", "-n", "direct", "--", "true")
    far.relay.refusing = False

    out, err = waiting.communicate(timeout=120)
    assert (waiting.returncode, out) == (2, "there on far: failed, exit code 5\n")
    assert "far is back" in err


def test_a_workers_report_ends_the_wait_but_half_a_file_does_not(local, local_client, project):
    worker = Site(local, local, project).call(local_client, "fix")
    local.write(worker.status_file, '{"status": "do')
    assert local_client.wait("fix", timeout_seconds=0).timed_out

    waiting = local.start("orca-ctl", "wait", "fix", text=True)
    local.write(worker.status_file, json.dumps({"status": "blocked", "blocker": "Which schema?"}))
    assert waiting.communicate(timeout=120)[0] == "fix on local: blocked\n  Which schema?\n"
    assert waiting.returncode == 2
    local.write(worker.status_file, '{"status": "Completed"}')
    assert "done, but NOTHING IS COMMITTED" in local.ctl("wait", "fix").stdout


def test_a_job_whose_processes_vanish_has_crashed(local, local_client):
    local_client.launch("train", "echo $$ $PPID > ~/pids.new; mv ~/pids{.new,}; exec sleep 600")
    wait_until((local.home / "pids").exists)
    for pid in reversed((local.home / "pids").read_text().split()):
        os.kill(int(pid), signal.SIGKILL)
    (waited,) = local_client.wait("train").jobs
    assert (waited.outcome, waited.job.state) == ("crashed", "orphaned")


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"activity": "working"}, None),
        ({"activity": "rate_limited"}, None),
        ({"activity": "working", "reported": "done"}, None),
        ({"activity": "starting", "reported": "blocked"}, None),
        ({"state": "unknown", "reported": "done"}, None),
        ({"activity": "idle", "reported": "done"}, "done"),
        ({"activity": "idle", "reported": "running"}, "idle"),
        ({"activity": "idle", "agent_error": "500"}, "needs_input"),
        ({"activity": "needs_input", "reported": "done"}, "needs_input"),
        ({"activity": "auth_failed"}, "needs_input"),
        ({"activity": "working", "reported": "failed"}, "failed"),
        ({"state": "succeeded"}, "crashed"),
        ({"state": "stopped"}, "stopped"),
        ({"state": "stopped", "reported": "done"}, "done"),
        ({"state": "succeeded", "backend": "custom"}, "done"),
        ({"state": "failed", "exit_code": 1, "backend": "custom", "reported": "done"}, "failed"),
    ],
)
def test_a_workers_outcome(fields, outcome):
    usual = {"node": "n", "session": "s", "job_id": "j", "state": "running", "backend": "codex"}
    assert outcome_of(WorkerStatus(**usual | fields)) == outcome
