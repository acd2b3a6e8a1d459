"""Each entry starts once, whatever is killed, and whichever release looks on."""

import itertools
import json
import os
import sys

import psutil
import pytest

from controller import OrcaError
from tests.jobs.test_faults import die_before_printing
from tests.support import outside, release_0_1
from tests.support.waiting import wait_until

# Runs a part of the node in a process that dies just before its Nth change to a directory.
DYING = f"""
import os, sys
sys.path[0] = {str(outside.CHECKOUT)!r}
from node_agent.queue import process
from node_agent.system.store import disk
left = int(sys.argv[1])
def dying(change):
    def wrapped(*arguments):
        global left
        left -= 1
        if left < 0:
            os.kill(os.getpid(), 9)
        change(*arguments)
    return wrapped
disk.rename, disk.link, disk.unlink = map(dying, (disk.rename, disk.link, disk.unlink))
process._start = lambda: None
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import Launch, LaunchOptions
from node_agent.queue import launching
from node_agent.system.context import Context, NoPeer
name = sys.argv[2]
options = LaunchOptions(enqueue=True, env={{"TOKEN": "s3cret"}})
request = Launch(operation_id=name, session=name, command=f"echo {{name}} >> ran", options=options)
launching.enqueue(request, Context(NodeSettings(), NoPeer()))
from node_agent.advance import advance
advance()
"""
NEVER = 10**6


def test_a_kill_at_any_write_of_a_submission_or_a_start_still_runs_it_once(queue):
    names = []
    for step in itertools.count():
        names.append(f"job{step}")
        first = queue.machine.run(sys.executable, "-c", DYING, step, names[-1], code=None)
        if first.returncode == 0:
            break
        assert first.returncode == -9, first.stderr
        queue.machine.run(sys.executable, "-c", DYING, NEVER, names[-1])
    assert len(names) > 10
    assert queue.ran() == names
    files = [path for path in queue.directory.parent.rglob("*") if path.is_file()]
    assert not [path for path in files if b"s3cret" in path.read_bytes()]


def test_a_submission_whose_answer_was_lost_adds_nothing(queue, pm):
    words = ["launch", "-n", "local", "sw", "--each", "n=1,2", "--", "echo $n >> ran"]
    die_before_printing(pm, *words)
    assert queue.wait("sw") == {"sw": "done"}
    assert pm.ctl_json(*words)["repeated"]
    assert queue.wait("sw") == {"sw": "done"}
    assert sorted(queue.ran()) == ["1", "2"]


def test_after_a_reboot_the_queue_goes_on_at_the_next_contact(queue, pm):
    queue.set_max_jobs(1)
    queue.add_blocker("cut", retries=1)
    queue.machine.write(".bash_profile", ". ~/.profile; export FROM_BASH_PROFILE=next\n")
    queue.add("next", "echo ${FROM_BASH_PROFILE:-next-in-sh} >> ran", after="cut")
    running = queue.directory.parent / "jobs" / queue.status("cut").job_id
    queue.kill_process()
    pins = [json.loads((running / f"{n}.json").read_text()) for n in ("supervisor", "start")]
    for pid in (pins[0]["pin"][0], pins[1]["main"][0]):
        psutil.Process(pid).kill()
    record = json.loads((running / "job.json").read_text()) | {"boot_id": "an earlier boot"}
    (running / "job.json").write_text(json.dumps(record))
    queue.release("cut")

    # The manual's line for cron, with as little of an environment as cron gives.
    line = (outside.CHECKOUT / "docs/queue.md").read_text().partition("\n@reboot ")[2]
    pm.sh(line.partition("\n")[0], env={"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh", "LANG": None})
    wait_until(lambda: len(queue.ran()) == 3)
    assert queue.ran() == ["cut", "cut", "next"]
    assert [job.state for job in queue.client.status("cut").jobs] == ["succeeded", "orphaned"]


def test_release_0_1_harms_no_entry_and_leaves_the_queue_its_build(queue, pm):
    release_0_1.add_to(pm)
    queue.set_max_jobs(1)
    queue.add("held", "false", each={"n": list("1234")})
    assert queue.wait("held") == {"held": "blocked"}
    queue.add_blocker("first")
    queue.add("second", after="first")

    def look_and_collect():
        pm.run(release_0_1.PROGRAM, "status", "-n", "local")
        pm.run(release_0_1.PROGRAM, "gc", "-n", "local", "--execute", "--older-than", "0")

    # The first job ends, and its records are collected, while no process is there to see it.
    first = queue.directory.parent / "jobs" / queue.status("first").job_id
    queue.kill_process()
    queue.release("first")
    wait_until((first / "exit.json").exists)
    look_and_collect()
    assert not first.exists()
    assert queue.wait("first", "second") == {"first": "done", "second": "done"}
    assert queue.ran() == ["first", "second"]

    queue.client.close()
    (process,) = queue.processes()
    look_and_collect()
    assert process.is_running() and os.path.exists(process.cmdline()[-2])


def test_the_build_that_last_changed_the_queue_takes_it_over(queue):
    queue.set_max_jobs(1)
    queue.add("slot-holder", "sleep 600")
    queue.add("old")
    queue.await_reason("old", "job slot")
    # Each submission may have started one, and a child looks the same until its `exec`.
    (process,) = wait_until(lambda: len(found := queue.processes()) == 1 and found, "one process")
    submit = DYING.partition("from node_agent.advance")[0]
    queue.machine.run(sys.executable, "-c", submit, NEVER, "new")
    wait_until(lambda: str(outside.CHECKOUT) in " ".join(process.cmdline()), "the other build")
    queue.client.stop("slot-holder")
    assert queue.wait("old", "new") == {"old": "done", "new": "done"}
    assert queue.ran() == ["old", "new"]


def test_a_repeat_does_not_queue_work_again_while_its_batch_is_damaged(queue):
    queue.set_max_jobs(1)
    queue.add_blocker("first")
    queue.add("once")
    (record,) = queue.directory.glob("batches/once/*/batch.json")
    intact = record.read_bytes()
    record.write_text("[]")
    with pytest.raises(OrcaError, match=r"STATE_UNREADABLE.*batch\.json"):
        queue.add("once")
    record.write_bytes(intact)
    assert queue.client.launch("once", "echo once >> ran", enqueue=True).repeated
    queue.release("first")
    assert queue.wait("once") == {"once": "done"}
    assert queue.ran() == ["first", "once"]


def test_gc_keeps_what_an_entry_needs_and_a_damaged_batch_stops_no_other(queue, pm):
    queue.add("base", "false")
    queue.add("waiter", after="base")
    queue.add("spare", each={"n": ["1"]})
    queue.add("broken", after="base")
    assert queue.wait("waiter", "spare") == {"waiter": "blocked", "spare": "done"}
    damaged = next(queue.directory.glob("batches/broken/*/batch.json"))
    whole = damaged.read_text()
    damaged.write_text("{")

    pm.ctl("gc", "-n", "local", "--execute", "--older-than", "0")
    states = {job.session: job.state for job in queue.client.status().jobs}
    assert states == {"base": "failed", "waiter": "queued", "broken": "unknown"}
    assert "batch.json cannot be read" in queue.status("broken").note
    for glob in ("bro*", "broken-*"):
        (row,) = pm.ctl_json("status", glob, code=None)["jobs"]
        assert "batch.json cannot be read" in row["note"]
    with pytest.raises(OrcaError, match=r"waiter has not started.*comes after base"):
        queue.client.logs("waiter")
    for asking in (queue.wait, queue.client.stop, queue.client.retry):
        with pytest.raises(OrcaError, match=r"batch\.json cannot be read"):
            asking("broken")
    queue.kill_process()
    queue.add("later")
    assert queue.wait("later") == {"later": "done"}

    # `holder` keeps alive the process that could not read it.
    queue.set_max_jobs(0)
    queue.add("holder", after="waiter", priority=1, command="sleep 600")
    damaged.write_text(whole)
    queue.add("base", "true")
    assert queue.wait("broken") == {"broken": "done"}


def test_an_earlier_job_does_not_stand_in_for_a_damaged_batch_of_its_name(queue):
    queue.client.launch("prep", "true")
    assert queue.wait("prep") == {"prep": "done"}
    queue.add_blocker("gate")
    queue.add("prep", after="gate")
    next(queue.directory.glob("batches/prep/*/batch.json")).write_text("{")

    queue.add("train", after="prep")
    assert queue.wait("train") == {"train": "blocked"}
    assert "batch.json cannot be read" in queue.status("train").queue.reason
    with pytest.raises(OrcaError, match=r"batch\.json cannot be read"):
        queue.wait("prep")
    assert queue.ran() == ["gate"]
