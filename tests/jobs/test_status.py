import json
import shutil

import pytest

from controller import OrcaError
from node_agent.jobs.retention import KEPT_FINISHED
from tests.jobs.conftest import Jobs, alive
from tests.support.waiting import wait_until


def copies_of_finished_job(jobs, count):
    model = jobs.launch("model", "echo old")
    jobs.await_state("model", "succeeded")
    for number in range(count):
        copy = jobs.state_dir / f"jobs/old{number}-20200101T000000Z-{number:08x}"
        shutil.copytree(jobs.directory(model), copy, copy_function=shutil.copy)


def test_status_reads_the_machine_and_a_jobs_progress(jobs):
    jobs.launch("bar", r"printf ' 40%%|####  | 40/100 [00:20<00:30,  2.00it/s]\r'; sleep 600")
    job = wait_until(lambda: (found := jobs.status("bar")).percent and found)
    assert (job.percent, job.seconds_left) == (40, 30)
    machine = jobs.client.status().machine
    assert 0 < machine.memory_available_bytes <= machine.memory_total_bytes
    assert machine.disk_total_bytes == shutil.disk_usage(jobs.home).total
    assert machine.gpus == []


def test_a_job_outlives_tmux_and_is_orphaned_only_when_provably_gone(jobs):
    job = jobs.launch("job", "echo $$ > job.pid; exec sleep 600")
    process = jobs.process("job")
    jobs.machine.tmux("kill-server")
    wait_until(lambda: jobs.status("job").note == "its tmux session is gone")
    jobs.kill_supervisor(job)
    assert jobs.status("job").state == "running"
    with pytest.raises(OrcaError, match="SESSION_IN_USE"):
        jobs.launch("job", "true")

    process.kill()
    assert jobs.await_state("job", "orphaned").exit_code is None
    jobs.launch("job", "true")


def test_after_a_reboot_a_job_is_orphaned_and_its_pids_mean_nothing(jobs):
    job = jobs.launch("job", "echo $$ > job.pid; exec env -i sleep 600")
    process = jobs.process("job")
    wait_until(lambda: not process.environ())
    record = {**jobs.record(job, "job"), "boot_id": "an-earlier-boot"}
    (jobs.directory(job) / "job.json").write_text(json.dumps(record))

    assert jobs.status("job").state == "orphaned"
    assert not jobs.client.stop("job", grace_seconds=0).was_running
    assert alive(process)


def test_an_ended_job_whose_record_is_damaged_keeps_its_state_and_names_the_file(jobs):
    job = jobs.launch("job", "true")
    jobs.await_state("job", "succeeded")
    (jobs.directory(job) / "job.json").write_text("[]")
    status = jobs.status("job")
    assert status.state == "succeeded" and "job.json cannot be read" in status.note


def test_a_launch_is_refused_while_the_job_that_it_may_repeat_is_damaged(jobs):
    job = jobs.launch("job", "echo once >> ran")
    jobs.await_state("job", "succeeded")
    (jobs.directory(job) / "job.json").write_text("[]")
    with pytest.raises(OrcaError, match=r"STATE_UNREADABLE.*has run already"):
        jobs.launch("job", "echo once >> ran")
    shutil.rmtree(jobs.directory(job))
    assert jobs.launch("job", "true").job_id != job.job_id


def test_a_record_from_a_later_release_is_unknown(jobs):
    job = jobs.launch("job", "true")
    jobs.await_state("job", "succeeded")
    later = {**jobs.record(job, "exit"), "version": 99}
    (jobs.directory(job) / "exit.json").write_text(json.dumps(later))
    assert "later release" in jobs.await_state("job", "unknown").note


def test_old_jobs_are_archived_and_still_found_by_exact_name(jobs):
    jobs.launch("long", "sleep 600")
    copies_of_finished_job(jobs, KEPT_FINISHED + 30)
    jobs.launch("newest", "true")
    jobs.await_state("newest", "succeeded")

    assert len(list(jobs.state_dir.glob("jobs/*"))) == KEPT_FINISHED + 2
    assert (jobs.state_dir / "archive/old1").is_dir()
    status = jobs.client.status()
    assert [job.session for job in status.jobs[:2]] == ["long", "newest"]
    assert (len(status.jobs), status.more_jobs) == (21, True)
    assert [job.session for job in jobs.client.status("old1", job_limit=1).jobs] == ["old1"]
    assert "old" in jobs.machine.ctl("logs", "-n", "local", "model").stdout
    assert jobs.client.status("old").jobs == []


def test_hosts_that_share_a_home_neither_judge_nor_signal_each_others_jobs(sandbox, remote_jobs):
    twin = sandbox.add_node("gpu2", home=remote_jobs.home)
    remote_jobs.launch("train", "echo $$ > first.pid; exec sleep 600")
    with sandbox.pm.client("gpu2") as client:
        other = Jobs(twin, client)
        assert client.status().jobs == []
        with pytest.raises(OrcaError, match="NO_SUCH_SESSION"):
            client.stop("train")
        other.launch("train", "sleep 600")
        client.stop("train")
    assert alive(remote_jobs.process("first"))
    assert [job.state for job in remote_jobs.client.status().jobs] == ["running"]
