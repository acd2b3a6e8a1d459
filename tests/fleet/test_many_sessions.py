"""Commands that take several names, job ids and globs."""

import os
import time

import pytest

from controller import Fleet, OrcaError
from controller.jobs import waiting
from node_agent.protocol.sessions import check_sessions
from tests.support.workers import Site


def names(replies):
    return [reply["session"] for reply in replies]


def test_a_glob_spans_nodes_and_one_failure_stops_nothing(local, local_client, node):
    for session in ("sw-10", "sw-2", "other"):
        local_client.launch(session, "sleep 600")
    old = local_client.launch("sw-old", "exit 3").job.job_id
    local_client.wait("sw-old")
    (ended,) = local.home.glob(f".local/state/orca/hosts/*/jobs/{old}/exit.json")
    os.utime(ended, (0, time.time() - 8 * 86400))
    local.ctl("launch", "sw-far", "-n", node.name, "--", "sleep 600")

    listed = local.ctl_json("status", "sw-*", "nothing-*", code=1)
    assert set(names(listed["jobs"])) == {"sw-2", "sw-10", "sw-old", "sw-far"}
    assert listed["unmatched"] == ["nothing-*"]
    assert Fleet(["local"]).locate("sw-*") == [("local", "sw-2"), ("local", "sw-10")]
    assert "matches nothing" in local.ctl("wait", "other", "nothing-*", code=1).stderr

    stopped = local.ctl_json("stop", "typo", "sw-1*", "sw-far", code=1)
    assert names(stopped["sessions"]) == ["sw-10", "sw-far"]
    assert [(f["session"], f["code"]) for f in stopped["failures"]] == [("typo", "NO_SUCH_SESSION")]

    node.cut_connections()
    node.stop_sshd()
    said = local.ctl("stop", "sw-*", code=1)
    assert said.stdout == "stopped sw-2 on local\n"
    assert f"sessions on {node.name} are left out" in said.stderr
    assert "already ended" in local.ctl("stop", "sw-*", "-n", "local").stdout
    assert local_client.status("other").jobs[0].state == "running"
    waited = local.ctl_json("wait", "sw-*", code=2)
    assert sorted(names(waited["jobs"])) == ["sw-10", "sw-2"]
    assert list(waited["failed_nodes"]) == [node.name]


def test_a_wait_for_more_than_one_call_takes_hears_of_all(local_client, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_SESSIONS", 2)
    for number in range(3):
        local_client.launch(f"n-{number}", f"exit {number}")
    outcomes = {one.session: one.outcome for one in local_client.wait("n-?").jobs}
    assert outcomes == {"n-0": "done", "n-1": "failed", "n-2": "failed"}


def test_workers_are_collected_landed_and_cleaned_up_by_glob(local, local_client, project):
    site = Site(local, local, project)
    for name in ("w-a", "w-b"):
        work = f"echo x > {name}; git add {name}; git commit -qm {name}"
        site.call(local_client, name, command=work)
    site.call(local_client, "w-busy")
    local_client.launch("w-job", "true")
    local_client.wait("w-[ab]")

    def ctl(*words, code=0):
        return local.ctl_json(*words, cwd=project, code=code)

    collected = ctl("collect", "w-job", "w-*", code=1)
    assert names(collected["sessions"]) == ["w-a", "w-b", "w-busy"]
    assert [failure["code"] for failure in collected["failures"]] == ["NOT_A_WORKER"]
    used = ctl("usage", "w-a", "typo", "w-b*", code=1)
    assert (names(used["workers"]), names(used["failures"])) == (["w-a", "w-b", "w-busy"], ["typo"])

    landed = ctl("land", "w-a*", "x-*", code=1)["workers"]
    assert [(one["session"], one["state"]) for one in landed] == [
        ("w-a", "landed"),
        ("x-*", "kept"),
    ]
    assert (project / "w-a").exists()

    local.git(project, "merge", "--no-edit", "node-local/w-b")
    cleaned = ctl("cleanup", "w-*", code=1)
    assert (names(cleaned["sessions"]), names(cleaned["failures"])) == (["w-b"], ["w-busy"])
    site.assert_workers(1)


@pytest.mark.parametrize("word", ["../*", "a[", "a b*", "sw-{1,2}*", "é*", "*" * 201])
def test_what_is_no_glob_of_names_is_refused(word):
    with pytest.raises(OrcaError, match="not a glob"):
        check_sessions([word])
