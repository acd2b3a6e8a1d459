"""remote-fleet's job protocol, with that tool played by plain tmux and shell."""

import hashlib
import json
from pathlib import Path

import pytest

from controller import OrcaError
from tests.jobs.conftest import alive
from tests.jobs.test_stop import DEAF
from tests.support.waiting import wait_until

RECORDS = ".local/state/remote-fleet/jobs"
WRAPPER = r"""
id=$1 session=$2 log=$3
echo "[remote-fleet] started_at=2026-01-01T00:00:00Z job_id=$id session=$session workdir=/" >>$log
sh -c "$4" >>$log 2>&1
code=$?
echo "[remote-fleet] finished_at=2026-01-01T00:01:00Z exit_code=$code" >>$log
printf '{"exit_code": %s, "finished_at": "2026-01-01T00:01:00Z", "job_id": "%s", "session": "%s"}' \
    $code $id $session >$log.tmp
mv $log.tmp $log.remote-fleet-status.json
"""
THEIR_STOP = """
[ "$(tmux show-options -vt =$1: @remote_fleet_job_id)" = $2 ]
pid=$(tmux display-message -pt =$1: '#{pane_pid}')
kill -TERM -$pid
sleep 0.3
tmux kill-session -t =$1 || true
kill -KILL -$pid || true
"""


def their_record(jobs, session, stamp="20260101T000000Z"):
    job_id, log = f"{session}-{stamp}-0123abcd", f"{jobs.home}/{session}.log"
    record = {
        "job_id": job_id,
        "session": session,
        "workdir": str(jobs.home),
        "log_path": log,
        "status_path": f"{log}.remote-fleet-status.json",
        "started_at": "2026-01-01T00:00:00+00:00",
        "command_sha256": "0" * 64,
        "registered": True,
    }
    jobs.machine.write(f"{RECORDS}/{job_id}.json", json.dumps(record))
    return job_id, log


def their_launch(jobs, session, command):
    job_id, log = their_record(jobs, session)
    wrapper = jobs.machine.write("wrapper.sh", WRAPPER)
    jobs.machine.tmux(
        *("new-session", "-d", "-s", session, "sh", wrapper, job_id, session, log, command, ";"),
        *("set-option", "-t", f"={session}:", "@remote_fleet_job_id", job_id),
    )
    return job_id


def test_we_see_and_stop_their_jobs(jobs):
    job_id = their_launch(jobs, "old", "echo step 5/10; echo $$ > old.pid; exec sleep 600")
    their_launch(jobs, "done", "exit 3")
    process = jobs.process("old")

    assert jobs.await_state("done", "failed").exit_code == 3
    found = jobs.status("old", log_tail_lines=1)
    assert (found.state, found.job_id, found.percent) == ("running", job_id, 50)
    assert (found.log_tail, found.log_tail_source) == (["step 5/10"], "log")
    assert "step 5/10" in jobs.machine.ctl("logs", "-n", "local", "old").stdout
    with pytest.raises(OrcaError, match="SESSION_IN_USE"):
        jobs.launch("old", "true")

    assert jobs.client.stop("old").state == "stopped"
    assert not alive(process) and "old" not in jobs.sessions()
    outcome = json.loads((jobs.home / "old.log.remote-fleet-status.json").read_text())
    assert outcome.pop("finished_at").endswith("Z")
    expected = {"exit_code": 143, "job_id": job_id, "session": "old"}
    assert outcome == {**expected, "stopped_by_remote_fleet": True}


def test_a_glob_lists_their_job_but_never_acts_on_it(jobs):
    jobs.client.launch("train", "true")
    jobs.client.wait("train")
    theirs = their_launch(jobs, "train", "sleep 600")

    assert "matches nothing" in jobs.machine.ctl("stop", "tr*", code=1).stderr
    assert (theirs, "running") in [(j.job_id, j.state) for j in jobs.client.status("tr*").jobs]


def test_their_running_job_is_listed_however_many_are_newer(jobs):
    their_launch(jobs, "old", "sleep 600")
    for number in range(30):
        their_record(jobs, f"new{number}", "20260601T000000Z")
    status = jobs.client.status()
    assert [job.state for job in status.jobs] == ["running", *["unknown"] * 20]
    assert status.more_jobs


def test_their_job_is_unknown_without_its_session_or_when_tmux_fails(jobs):
    their_record(jobs, "else.where")
    assert jobs.status("else.where").state == "unknown"

    their_launch(jobs, "old", "sleep 600")
    broken = jobs.machine.add_program("broken-tmux", "echo protocol mismatch >&2; exit 1")
    jobs.machine.configure("local", tmux=broken)
    found = jobs.machine.ctl_json("status", "old", "-n", "local")["jobs"][0]
    assert found["state"] == "unknown" and "protocol mismatch" in found["note"]
    jobs.machine.ctl("stop", "old", "-n", "local", code=3)


def test_a_session_with_another_id_is_not_stopped(jobs):
    their_launch(jobs, "old", "echo $$ > old.pid; exec sleep 600")
    jobs.machine.tmux("set-option", "-t", "=old:", "@remote_fleet_job_id", "old-other")
    with pytest.raises(OrcaError, match="NOT_OUR_SESSION"):
        jobs.client.stop("old")
    assert alive(jobs.process("old"))


def test_adding_to_their_log_does_not_change_their_result(jobs):
    their_launch(jobs, "old", "exit 3")
    jobs.await_state("old", "failed")
    jobs.launch("new", "true", log_path="old.log", append_log=True)
    jobs.await_state("new", "succeeded")
    assert (jobs.status("old").state, jobs.status("old").exit_code) == ("failed", 3)


def test_they_see_our_jobs(jobs):
    command = "while [ ! -e go ]; do sleep 0.05; done; exit 5"
    job = jobs.launch("ours", command, log_path="ours.log")
    (path,) = (jobs.home / RECORDS).iterdir()
    record = json.loads(path.read_text())
    assert record.pop("started_at").endswith("+00:00")
    assert (path.name, record.pop("host")) == (f"{job.job_id}.json", "local")
    assert record == {
        "job_id": job.job_id,
        "session": "ours",
        "workdir": str(jobs.home),
        "log_path": f"{jobs.home}/ours.log",
        "status_path": f"{jobs.home}/ours.log.remote-fleet-status.json",
        "command_sha256": hashlib.sha256(command.encode()).hexdigest(),
        "registered": True,
    }
    assert not Path(record["status_path"]).exists()

    jobs.machine.write("go", "")
    finished_at = jobs.await_state("ours", "failed").finished_at
    outcome = {"exit_code": 5, "finished_at": finished_at, "job_id": job.job_id, "session": "ours"}
    assert json.loads(Path(record["status_path"]).read_text()) == outcome
    assert len(jobs.client.status().jobs) == 1


@pytest.mark.parametrize("tty", [False, True])
def test_their_stop_leaves_nothing_of_our_job(jobs, tty):
    source = f"""
        def save(*_):
            time.sleep(1)
            print('saved', flush=True)
            sys.exit(0)
        signal.signal(signal.SIGTERM, save)
        if not os.fork():
            os.setsid()
            {DEAF if not tty else "signal.signal(signal.SIGTERM, signal.SIG_DFL)"}
            note('stray')
            os.execve('/bin/sleep', ['sleep', '600'], {{}})
        ready()
        time.sleep(600)
    """
    job = jobs.launch_python("ours", source, tty=tty)
    stray = jobs.process("stray")

    jobs.machine.run("bash", "-ec", THEIR_STOP, "stop", "ours", job.job_id)

    assert jobs.await_state("ours", "stopped").exit_code == 143
    assert not alive(stray)
    assert jobs.output(job) == ["saved"]
    outcome = json.loads(Path(f"{job.log_path}.remote-fleet-status.json").read_text())
    assert (outcome["exit_code"], outcome["stopped_by_remote_fleet"]) == (143, True)
    wait_until(lambda: not jobs.sessions())
