"""`events` and `Fleet.events` against real nodes, whose links drop and whose processes die."""

import json
import os
import shutil
import signal
import threading
from pathlib import Path

import psutil

from controller import Fleet
from tests.support import release_0_1
from tests.support.events import Follower, await_written, events, journal_of, kinds
from tests.support.waiting import wait_until

UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"


def test_a_follower_rides_out_a_dead_node_and_a_cursor_resumes_anywhere(pm, sandbox):
    flaky, _ = sandbox.add_node("flaky", relay=True), sandbox.add_local()
    pm.ctl("launch", "before", "-n", "local", "--", "exit 1")
    pm.ctl("launch", "train", "-n", "flaky", "--", f"{UNTIL_GO}; exit 3")
    await_written(pm, "before", "started", "failed")
    hook = 'cat >> told; echo "$ORCA_EVENT_SUMMARY" >> summaries; echo noise; exit 1'
    follower = Follower(pm, "--exec", hook)
    follower.awaits("node_up", count=2)

    flaky.relay.refusing = True
    flaky.relay.cut()
    follower.awaits("node_down", node="flaky")
    flaky.write("go", "")
    await_written(flaky, "train", "started", "failed")
    pm.ctl("launch", "quick", "-n", "local", "--", "true")
    follower.awaits("done", "quick")
    during = events(pm)
    assert [e["node"] for e in during if e["kind"] == "node_down"] == ["flaky"]
    assert events(pm, "-n", "flaky", code=65)[0]["kind"] == "node_down"
    flaky.relay.refusing = False

    failed = follower.awaits("failed", "train")
    assert (failed["exit_code"], failed["needs_you"]["reason"]) == (3, "failed")
    assert [(e["session"], e["kind"]) for e in follower.seen[2:]] == [
        (None, "node_down"),
        ("quick", "started"),
        ("quick", "done"),
        (None, "node_up"),
        ("train", "failed"),
    ]
    wait_until(lambda: (pm.home / "summaries").exists() and (pm.home / "summaries").read_text())
    assert (pm.home / "summaries").read_text() == "train on flaky: failed: exit code 3\n"
    assert json.loads((pm.home / "told").read_text()) == failed

    assert kinds(events(pm, "--since", during[-1]["cursor"]), "train") == ["started", "failed"]
    everything = events(pm)
    assert [e["time"] for e in everything] == sorted(e["time"] for e in everything)
    with pm.in_process():
        for at, event in enumerate(everything):
            rest = [(e.job_id, e.kind) for e in Fleet().events(event["cursor"])]
            assert rest == [(e["job_id"], e["kind"]) for e in everything[at + 1 :]]
    shown = pm.ctl("events")
    assert shown.stdout.splitlines()[-1].split()[2:5] == ["local", "quick", "done"]
    assert pm.ctl(*shown.stderr.split()[2:]).stdout == ""


def test_a_follower_ends_with_its_reader_and_an_interrupted_command_runs_again(local):
    local.ctl("launch", "bad", "--", "exit 1")
    await_written(local, "bad", "started", "failed")
    assert "node_up" in local.sh("orca-ctl events --follow --since now | head -1", timeout=60)

    slow = local.start("orca-ctl", "events", "--since", 0, "--exec", "touch began; exec sleep 600")
    wait_until((local.home / "began").exists)
    os.killpg(slow.pid, signal.SIGINT)
    cursor = slow.communicate()[1].decode().split()[-1]
    assert kinds(events(local, "--since", cursor), "bad") == ["failed"]


def test_changes_that_nobody_could_write_are_found_once(pm, node):
    release_0_1.add_to(pm)
    pm.ctl("config", "set", "-n", "gpu1", "notify_command", "cat >> told")
    followers = [Follower(pm, "--since", "now") for _ in range(2)]
    for follower in followers:
        follower.awaits("node_up")
    pm.run(release_0_1.PROGRAM, "launch", "old", "--", f"{UNTIL_GO}; exit 5")
    assert pm.run(
        release_0_1.PROGRAM, "config", "get", "-n", "gpu1", "concurrency.max_per_provider"
    ).stdout
    job_id = pm.ctl_json("launch", "killed", "--", UNTIL_GO)["job"]["job_id"]
    record = journal_of(node).parent.parent / "jobs" / job_id / "supervisor.json"
    psutil.Process(json.loads(record.read_text())["pin"][0]).kill()
    followers[0].awaits("started", "old")
    node.write("go", "")

    for follower in followers:
        assert follower.awaits("failed", "old")["exit_code"] == 5
        assert follower.awaits("failed", "killed")["needs_you"]["reason"] == "crashed"
    pm.ctl("status", "old", "--dismiss")
    await_written(node, "old", "started", "failed", "dismissed")
    assert kinds(events(pm), "killed") == ["started", "failed"]
    told = node.home / "told"
    wait_until(lambda: told.exists() and told.read_text().count("\n") == 2)

    pm.ctl("launch", "survivor", "--", "until [ -e end ]; do sleep 0.1; done")
    followers[0].awaits("started", "survivor")
    state = journal_of(node).parent.parent
    shutil.rmtree(state.rename(state.with_name("deleted")))
    followers[0].awaits("gap")
    pm.ctl("status", "survivor")
    node.write("end", "")
    followers[0].awaits("done", "survivor")


def test_a_machine_with_two_names_is_read_once_and_another_thread_can_close(pm, node):
    pm.configure("twin", enabled=True, ssh_alias="gpu1")
    pm.ctl("launch", "train", "-n", "gpu1", "--", "true")
    await_written(node, "train", "started", "done")

    def servers():
        return [p for p in psutil.process_iter(["cmdline"]) if is_server(p.info["cmdline"] or [])]

    def is_server(words):
        return "serve" in words and any(Path(word).is_relative_to(node.home) for word in words)

    with pm.in_process():
        assert [event.kind for event in Fleet().events()] == ["started", "done"]
        stream = Fleet().events("now", follow=True)
        assert {next(stream).node, next(stream).node} == {"gpu1", "twin"}
        assert servers() and stream.get(0.1) is None
        threading.Timer(0.2, stream.close).start()
        assert list(stream) == []
        wait_until(lambda: not servers(), "the node's processes to end")


def test_the_queue_records_what_waits_is_held_and_is_retried(local):
    pm = local
    pm.ctl("launch", "first", "--retries", "1", "--", f"{UNTIL_GO}; test -e fixed")
    pm.ctl("launch", "second", "--after", "first", "--", "true")
    pm.ctl("launch", "third", "--after", "second", "--", "true")
    await_written(pm, "third", "queued")
    pm.write("go", "")
    await_written(pm, "second", "queued", "needs_you")
    pm.ctl("stop", "third")
    await_written(pm, "third", "queued", "stopped")
    wait_until(lambda: kinds(events(pm), "first").count("failed") == 2)
    failures = [e for e in events(pm) if (e["session"], e["kind"]) == ("first", "failed")]
    assert [(e["notable"], bool(e["needs_you"])) for e in failures] == [
        (False, False),
        (True, True),
    ]

    pm.write("fixed", "")
    pm.ctl("retry", "first")
    await_written(pm, "second", "queued", "needs_you", "queued", "started", "done")
