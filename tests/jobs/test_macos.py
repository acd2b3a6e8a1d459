"""Stops on macOS's process table. The node's signals are recorded, and none is sent."""

import os
import signal

import psutil
import pytest

from node_agent.system.process import processes
from node_agent.system.process.ownership import Ownership
from node_agent.system.process.sweep import sweep
from tests.jobs.conftest import Jobs
from tests.support.macos import imitate_macos, recorded_signals
from tests.support.waiting import wait_until
from tests.support.workers import Site

AWAIT_GO = "while [ ! -e go ]; do sleep 0.1; done"


@pytest.fixture
def mac(local):
    imitate_macos(local)
    with local.client("local") as client:
        yield Jobs(local, client)


def targets(mac, number):
    return {target for _, target, sent in recorded_signals(mac.machine) if sent == number}


@pytest.mark.parametrize("how", ["stop", "sender dies", "TERM to the supervisor", "from inside"])
def test_a_stop_signals_the_job_and_nothing_else(mac, how):
    inside = "orca-node-on-macos stop job --grace 0 &" if how == "from inside" else ""
    job = mac.launch("job", f"sleep 600 & echo $! > child.pid; echo $$ > main.pid; {inside} wait")
    main, child, supervisor = mac.process("main"), mac.process("child"), mac.supervisor(job)
    if how == "TERM to the supervisor":
        supervisor.terminate()
    elif how != "from inside":
        mac.machine.start("orca-ctl", "stop", "-n", "local", "job", "--grace", "0")
    wait_until(lambda: main.pid in targets(mac, signal.SIGTERM), "TERM for the job")
    if how == "sender dies":
        sender = mac.record(job, "stop")["by"]
        psutil.Process(sender[0]).kill()
        wait_until(lambda: mac.record(job, "stop")["by"] != sender, "the supervisor to take over")
        mac.machine.write("signals", "")
        wait_until(lambda: main.pid in targets(mac, signal.SIGKILL), "SIGKILL for the job")

    signalled = {target for _, target, _ in recorded_signals(mac.machine)}
    assert signalled <= {main.pid, child.pid, supervisor.pid}
    main.kill()
    child.kill()
    assert mac.await_state("job", "stopped").exit_code == 143


def test_tee_and_a_data_worker_get_no_signal_while_the_trainer_saves(mac):
    source = """
        if not os.fork(): time.sleep(600)
        note('trainer'); ready(); time.sleep(600)
    """
    job = mac.launch_python("train", source, command="python3 train.py | tee out")
    trainer = mac.process("trainer")
    (worker,), shell = trainer.children(), trainer.parent()
    mac.machine.start("orca-ctl", "stop", "-n", "local", "train", "--grace", "600")
    wait_until(lambda: trainer.pid in targets(mac, signal.SIGTERM), "TERM for the trainer", 30)
    assert targets(mac, signal.SIGTERM) == {shell.pid, trainer.pid}

    trainer.kill()
    wait_until(lambda: worker.pid in targets(mac, signal.SIGTERM), "TERM for the worker")
    worker.kill()
    mac.await_file(mac.directory(job) / "exit.json")


@pytest.mark.parametrize("pid", [-1, 0, 1])
def test_init_and_the_wildcard_pids_are_never_claimed_or_signalled(monkeypatch, pid):
    sent = []
    for name in ("kill", "killpg"):
        monkeypatch.setattr(os, name, lambda *arguments: sent.append(arguments))
    pin = processes.pin_of(pid)

    assert Ownership(None, main=pin).look().owned == []
    sweep(Ownership(None, main=pin), 0)
    processes.send(pin, signal.SIGTERM)
    processes.send_to_group(pid, signal.SIGTERM)
    assert sent == []


def test_a_job_outlives_a_step_of_the_clock(mac):
    mac.machine.write(".profile", "touch ~/clock-stepped\n", append=True)
    job = mac.launch("job", f"echo $$ > main.pid; {AWAIT_GO}; exit 3")
    assert (job.state, job.note) == ("running", None)
    mac.kill_supervisor(job)
    assert mac.machine.ctl_json("status", "-n", "local", "job")["jobs"][0]["state"] == "running"


@pytest.mark.parametrize("fault", ["unreadable", "unlistable"])
def test_an_error_in_a_scan_does_not_kill_the_supervisor(mac, fault):
    job = mac.launch("job", f"{AWAIT_GO}; exit 3")
    flag = mac.machine.write(fault, "")
    mac.await_file("raised")
    flag.unlink()
    mac.machine.write("go", "")
    mac.await_file(mac.directory(job) / "exit.json")
    assert mac.status("job").exit_code == 3


@pytest.mark.parametrize("ending", ["; wait", ""], ids=["still running", "left a process behind"])
def test_stop_finds_a_setup_command_whose_tag_is_hidden(mac, project, ending):
    site = Site(mac.machine, mac.machine, project)
    site.configure_project(setup_command=f"sleep 600 & echo $! > ~/setup.pid {ending}")
    spawning = site.start_spawn("fix")
    process = mac.process("setup")
    group = os.getpgid(process.pid)
    if not ending:
        assert spawning.wait(60) == 0
    mac.machine.start("orca-ctl", "stop", "-n", "local", "fix", "--grace", "600")
    wait_until(lambda: targets(mac, signal.SIGTERM) & {process.pid, group}, "TERM for it", 30)
    process.kill()
