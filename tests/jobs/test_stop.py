import json
import os
import shlex
import signal
import time
from pathlib import Path

import psutil
import pytest

from controller import OrcaError
from tests.jobs.conftest import alive
from tests.support.waiting import wait_until
from tests.support.workers import drive_node

DEAF = "for number in (signal.SIGTERM, signal.SIGHUP): signal.signal(number, signal.SIG_IGN)"
CHECKPOINTER = """
    def save(*_):
        open('terms', 'a').write('TERM\\n')
        while not os.path.exists('may-finish'): time.sleep(0.02)
        print('saved', flush=True)
        open('checkpoint', 'w').close()
        sys.exit(0)
    signal.signal(signal.SIGTERM, save)
    ready()
    time.sleep(600)
"""
DIE_BEFORE_SWEEPING = """
import os
from node_agent.jobs import signalling

signalling.sweep = lambda *arguments, **options: os._exit(1)
"""
ESCAPERS = f"""
    {DEAF}
    def escape(name, *, setsid=False, orphan=False, bare=False):
        if os.fork(): return
        if setsid: os.setsid()
        if orphan and os.fork(): os._exit(0)
        note(name)
        os.execve('/bin/sleep', ['sleep', '600'], {{}} if bare else os.environ)
    escape('plain')
    escape('session', setsid=True)
    escape('daemon', setsid=True, orphan=True)
    escape('bare', bare=True)
    escape('hidden', setsid=True, orphan=True, bare=True)
    note('main')
    ready()
    time.sleep(600)
"""
# A sweep pauses only once it has sent whatever signal it is going to begin with.
REPORT_WAITING = """
import os, time
from node_agent.jobs import signalling

def pause(seconds):
    open(os.path.expanduser("~/waiting"), "w").close()
    time.sleep(seconds)

real = signalling.sweep
signalling.sweep = lambda *arguments, **options: real(*arguments, **options | {"pause": pause})
"""
ESCAPED = ("plain", "session", "daemon", "bare", "hidden", "main")


def test_stop_returns_as_soon_as_all_are_gone_and_closes_the_log(remote_jobs, pm):
    jobs = remote_jobs
    job = jobs.launch("job", "echo working; sleep 600 & sleep 600")
    wait_until(lambda: jobs.status("job").latest_line == "working")

    # It would pass its own deadline if it waited out this grace.
    reply = pm.ctl_json("stop", "job", "--grace", "3000")

    assert (reply["was_running"], reply["sigkilled_pgids"], reply["survivors"]) == (True, [], [])
    assert (jobs.status("job").state, jobs.status("job").exit_code) == ("stopped", 143)
    assert jobs.log(job).endswith("exit_code=143\n")
    assert Path(f"{job.log_path}.orca/tail.ring").read_text().endswith("exit_code=143\n")
    assert json.loads(Path(f"{job.log_path}.orca/meta.json").read_text())["exit_code"] == 143
    wait_until(lambda: not jobs.sessions())
    assert not jobs.client.stop("job").was_running


@pytest.mark.parametrize("tty", [False, True])
def test_a_checkpoint_is_finished_though_the_session_vanishes_and_stop_is_repeated(jobs, tty):
    job = jobs.launch_python("train", CHECKPOINTER, command="python3 train.py; true", tty=tty)
    stop = ["orca-ctl", "stop", "-n", "local", "train", "--grace", "600", "--json"]
    first = jobs.machine.start(*stop)
    jobs.await_file("terms")
    jobs.machine.tmux("kill-server")
    drive_node(jobs.machine, REPORT_WAITING)
    second = jobs.machine.start(*stop)
    jobs.await_file("waiting")
    assert jobs.status("train").state == "running"
    jobs.machine.write("may-finish", "")

    for stopper in (first, second):
        assert json.loads(stopper.communicate(timeout=60)[0])["sigkilled_pgids"] == []
    assert (jobs.home / "checkpoint").exists()
    assert (jobs.home / "terms").read_text() == "TERM\n"
    assert jobs.output(job) == ["saved"]


def test_what_a_handler_starts_during_the_grace_period_may_finish(jobs):
    jobs.launch("job", "trap '(sleep 1; touch saved) & exit' TERM; touch up; sleep 600 & wait")
    jobs.await_file("up")
    assert jobs.client.stop("job", grace_seconds=60).sigkilled_pgids == []
    assert (jobs.home / "saved").exists()


@pytest.mark.parametrize("supervisor_killed", [False, True])
def test_processes_that_ignore_term_and_slip_away_are_caught(jobs, supervisor_killed):
    job = jobs.launch_python("job", ESCAPERS)
    escaped = [jobs.process(name) for name in ESCAPED]
    groups = {os.getpgid(process.pid) for process in escaped}
    if supervisor_killed:
        jobs.await_recorded(job, jobs.process("hidden"))
        jobs.kill_supervisor(job)
        assert "supervisor is gone" in jobs.await_state("job", "running").note

    reply = jobs.client.stop("job", grace_seconds=0.2)

    assert not any(map(alive, escaped))
    assert (set(reply.sigkilled_pgids), reply.survivors) == (groups, [])
    assert (reply.state, reply.exit_code) == ("stopped", 143)
    assert jobs.log(job).endswith("exit_code=143\n")


def test_a_tagged_stray_born_after_the_supervisors_death_is_caught(jobs):
    stray = "setsid sh -c 'echo $$ > stray.pid; exec sleep 600' &"
    job = jobs.launch("job", f"while [ ! -e go ]; do sleep 0.05; done; ({stray})")
    jobs.kill_supervisor(job)
    jobs.machine.write("go", "")
    process = jobs.process("stray")
    assert jobs.client.stop("job").was_running
    assert not alive(process)


def test_a_suspended_job_and_supervisor_are_woken_to_hear_term(jobs):
    job = jobs.launch("job", "trap 'touch heard; exit' TERM; echo $$ > job.pid; sleep 600 & wait")
    for process in (jobs.process("job"), jobs.supervisor(job)):
        process.send_signal(signal.SIGSTOP)
    assert jobs.client.stop("job", grace_seconds=600).sigkilled_pgids == []
    assert (jobs.home / "heard").exists()


@pytest.mark.parametrize(
    "step",
    [
        "if not os.fork(): os.setsid(); time.sleep(600)",
        "if os.fork(): os._exit(0)",
        "os._exit(0) if os.fork() else os.setsid()",
    ],
    ids=["breeds", "hops", "hops between sessions"],
)
def test_a_job_that_keeps_forking_is_caught(jobs, step):
    source = f"""
        {DEAF}
        if os.fork(): time.sleep(600)
        for count in range({200 if "sleep" in step else 100_000}):
            {step}
            open('beat', 'w').write(str(count))
            if count == 10: ready()
            time.sleep({0.01 if "sleep" in step else 0})
    """
    job = jobs.launch_python("job", source)
    assert jobs.client.stop("job", grace_seconds=0.1).survivors == []
    beat = (jobs.home / "beat").stat().st_mtime_ns
    time.sleep(0.3)
    assert (jobs.home / "beat").stat().st_mtime_ns == beat
    tagged = [p for p in psutil.process_iter(["environ"]) if job.job_id in str(p.info["environ"])]
    assert tagged == []


def test_a_tmux_server_that_the_job_started_is_spared_with_all_under_it(jobs):
    pane = "(sh -c 'echo $$ > orphan.pid; exec sleep 600' &); echo $$ > pane.pid; exec sleep 600"
    jobs.launch("job", f"tmux -L shared new-session -d {shlex.quote(pane)}; sleep 600")
    shared = [jobs.process("pane"), jobs.process("orphan")]
    shared.append(shared[0].parent())

    reply = jobs.client.stop("job", grace_seconds=0)

    assert all(map(alive, shared))
    assert {process.pid for process in reply.spared} == {process.pid for process in shared}
    assert (reply.state, jobs.status("job").leftovers) == ("stopped", [])


def test_an_ssh_master_and_agent_that_the_job_started_are_spared(jobs, node, pm):
    ssh = f"ssh -F {pm.ssh_config} -o ControlPath={pm.directory}/master"
    jobs.launch(
        "job",
        f"{ssh} -o ControlMaster=auto -o ControlPersist=60 {node.name} true;"
        f"{ssh} -S none -f {node.name} 'cat >/dev/null; sleep 2';"
        "eval $(ssh-agent -a agent.sock); echo $SSH_AGENT_PID > agent.pid; sleep 600",
    )
    agent = jobs.process("agent")
    try:
        reply = jobs.client.stop("job", grace_seconds=0)
        assert sorted(process.name for process in reply.spared) == ["ssh", "ssh-agent"]
        assert alive(agent)
        pm.sh(f"{ssh} -O check {node.name}")
    finally:
        agent.kill()


def test_a_job_that_another_job_launched_is_not_part_of_it(jobs):
    inner = "orca-ctl launch -n local inner --json -- 'echo $$ > inner.pid; exec sleep 600'"
    outer = jobs.launch("outer", f"mkdir own; TMUX_TMPDIR=$PWD/own {inner}; sleep 600")
    process = jobs.process("inner")
    # The orphan goes to the outer supervisor, the ancestor of the inner job's tmux server.
    jobs.kill_supervisor(jobs.status("inner"))
    wait_until(lambda: process.ppid() == jobs.supervisor(outer).pid)

    assert jobs.client.stop("outer", grace_seconds=0).state == "stopped"
    assert alive(process)
    jobs.client.stop("inner")
    assert not alive(process)


def test_a_job_can_stop_itself(jobs):
    jobs.launch("job", "~/.local/bin/orca-node stop job; sleep 600")
    jobs.await_state("job", "stopped")


def test_stop_takes_the_exact_name_and_never_an_untagged_session(jobs):
    jobs.launch("exp-2", "echo $$ > longer.pid; exec sleep 600")
    with pytest.raises(OrcaError, match="NO_SUCH_SESSION"):
        jobs.client.stop("exp")

    jobs.machine.tmux("new-session", "-d", "-s", "exp", "echo $$ > mine.pid; exec sleep 600")
    with pytest.raises(OrcaError, match="NOT_OUR_SESSION"):
        jobs.client.stop("exp")
    assert alive(jobs.process("longer")) and alive(jobs.process("mine"))


def test_a_session_that_took_over_the_name_of_a_running_job_is_left_alone(jobs):
    jobs.launch("exp", "echo $$ > job.pid; exec sleep 600")
    jobs.machine.tmux("new-session", "-d", "-s", "keeps-server", "sleep 600")
    jobs.machine.tmux("kill-session", "-t", "=exp")
    jobs.machine.tmux("new-session", "-d", "-s", "exp", "echo $$ > mine.pid; exec sleep 600")
    ours, theirs = jobs.process("job"), jobs.process("mine")
    jobs.client.stop("exp")
    assert not alive(ours) and alive(theirs)


def test_a_reused_pid_is_never_signalled(jobs):
    job = jobs.launch("job", "echo $$ > job.pid; exec sleep 600")
    jobs.kill_supervisor(job)
    jobs.process("job").kill()
    stranger = jobs.machine.start("sh", "-c", "sleep 600 & echo $! > child.pid; wait")
    for name, key in (("supervisor", "pin"), ("start", "main")):
        record = jobs.record(job, name)
        record[key][0] = stranger.pid
        (jobs.directory(job) / f"{name}.json").write_text(json.dumps(record))
    child = jobs.process("child")

    assert jobs.client.stop("job", grace_seconds=0).processes_ended == 0
    assert stranger.poll() is None and alive(child)
    child.kill()


def test_what_an_ended_job_left_behind_shows_in_status_and_stop_removes_it(jobs):
    left = "setsid env -i sh -c 'echo $$ > left.pid; exec sleep 600' &"
    jobs.launch("job", f"{left} while [ ! -s left.pid ]; do sleep 0.02; done")
    process = jobs.process("left")
    assert [p.pid for p in jobs.await_state("job", "succeeded").leftovers] == [process.pid]
    jobs.launch("job", "true")
    jobs.await_state("job", "succeeded")

    reply = jobs.client.stop("job")

    assert (reply.was_running, reply.processes_ended, reply.state) == (False, 1, "succeeded")
    assert not alive(process)
    assert not any(job.leftovers for job in jobs.client.status("job").jobs)


def test_the_supervisor_finishes_a_stop_whose_sender_died(jobs):
    jobs.launch_python("job", f"{DEAF}\nnote('job')\nready()\ntime.sleep(600)")
    process = jobs.process("job")
    drive_node(jobs.machine, DIE_BEFORE_SWEEPING)
    jobs.machine.ctl("stop", "-n", "local", "job", "--grace", "0.2", code=70)
    jobs.await_state("job", "stopped")
    assert not alive(process)


@pytest.mark.parametrize("name", ["job", "supervisor", "start"])
def test_a_job_with_a_damaged_record_holds_its_name_and_can_be_stopped(jobs, name):
    job = jobs.launch("job", "echo $$ > job.pid; exec sleep 600")
    process = jobs.process("job")
    (jobs.directory(job) / f"{name}.json").write_bytes(b'{"ver\xff')

    assert jobs.status("job").state in ("unknown", "running")
    with pytest.raises(OrcaError, match="SESSION_IN_USE"):
        jobs.launch("job", "true")
    assert jobs.client.stop("job").state == "stopped"
    assert not alive(process)
