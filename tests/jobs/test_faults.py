"""Faults at one exact moment of a launch or a stop."""

import json
import os
import sys

import pytest

from controller import OrcaError
from tests.jobs.conftest import alive
from tests.support import outside
from tests.support.workers import deny_supervisors_room

ONCE = ["launch", "-n", "local", "once", "--", "echo ran >> runs"]


def die_before_printing(pm, *words):
    script = (
        f"import os, sys; sys.path[0] = {str(outside.CHECKOUT)!r}\n"
        "from controller.cli import output\n"
        "output.json = lambda _reply: os.kill(os.getpid(), 9)\n"
        "from controller.main import main; main()"
    )
    pm.run(sys.executable, "-c", script, "--json", *words, code=-9)


@pytest.mark.parametrize("mishap", ["nothing", "damaged id", "failed retry"])
def test_a_launch_whose_answer_was_never_shown_is_repeated_as_the_same(jobs, local, mishap):
    die_before_printing(local, *ONCE)
    jobs.await_state("once", "succeeded")
    (saved,) = local.home.glob(".local/state/orca/pm/operations/*")
    if mishap == "damaged id":
        saved.write_bytes(b"\0\0")
    elif mishap == "failed retry":
        lock = jobs.state_dir / "admission.lock"
        lock.unlink()
        lock.mkdir()
        assert local.ctl_json(*ONCE, code=1)["error"]["code"] == "OS_ERROR"
        lock.rmdir()
    assert local.ctl_json(*ONCE)["repeated"]
    assert (local.home / "runs").read_text() == "ran\n" and not saved.exists()


def test_a_job_with_no_room_for_its_records_is_launched_and_recorded_later(jobs):
    full = deny_supervisors_room(jobs.machine, "start.json", "seen.json")
    job = jobs.launch("tight", "sleep 600 & echo $! > child.pid; echo $$ > main.pid; wait")
    child, main = jobs.process("child"), jobs.process("main")
    assert job.state == "running" and not (jobs.directory(job) / "start.json").exists()
    full.unlink()
    jobs.await_recorded(job, child)
    jobs.await_file(jobs.directory(job) / "start.json")
    assert jobs.record(job, "start")["main"][0] == main.pid


def test_a_job_with_no_room_for_its_records_can_be_stopped(jobs):
    deny_supervisors_room(jobs.machine, "start.json")
    jobs.launch("tight", "echo $$ > main.pid; exec sleep 600")
    main = jobs.process("main")
    assert jobs.client.stop("tight").state == "stopped" and not alive(main)


def test_a_failure_to_start_that_cannot_be_recorded_is_still_undone(jobs):
    deny_supervisors_room(jobs.machine, "start.json")
    jobs.machine.write(".profile", "exit 1\n")
    with pytest.raises(OrcaError, match="LAUNCH_FAILED"):
        jobs.launch("tight", "true")
    assert not os.listdir(jobs.state_dir / "jobs")


def test_a_spec_that_is_damaged_before_it_is_read_fails_the_start_by_name(pm):
    job = pm.write("jobs/late-20260101T000000Z-01234567/job.json", "{}").parent
    spec = pm.write(job / "spec.json", "[]")
    pm.run(sys.executable, "-I", outside.CHECKOUT / "node_agent/boot.py", "supervise", spec)
    start = json.loads((job / "start.json").read_text())
    assert start["main"] is None
    assert start["error"].startswith(f"{spec} cannot be read")
