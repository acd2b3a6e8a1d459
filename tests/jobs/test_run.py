import signal

import psutil
import pytest

from controller import OrcaError
from node_agent.jobs.capture import Capture
from tests.jobs.conftest import Jobs, alive
from tests.support.waiting import wait_until
from tests.support.workers import drive_node

STUBBORN = (
    "trap '' TERM HUP; (setsid env -i sh -c 'echo $$ > stray.pid; exec sleep 600' &);"
    "echo $$ > main.pid; echo started; sleep 600"
)
CLOCK_JUMPS_ON_REQUEST = """
import os, time, types
from node_agent.jobs import oneoff

flag = os.path.expanduser("~/time-is-up")
oneoff.time = types.SimpleNamespace(monotonic=lambda: time.monotonic() + 600 * os.path.exists(flag))
"""


def test_run_passes_on_both_streams_byte_for_byte_and_the_exit_code(pm, node):
    node.write("sub/marker", "")
    command = r"printf 'a\377\0b'; ls; echo oops >&2; exit 42"
    done = pm.ctl("run", "-n", "gpu1", "--workdir", "sub", "--", command, code=42, text=False)
    assert (done.stdout, done.stderr) == (b"a\xff\0bmarker\n", "oops\n")
    assert pm.ctl("run", "--", "echo", "$HOME", "a  b").stdout == "$HOME a  b\n"
    pm.ctl("run", "--", "kill -9 $$", code=137)
    pm.ctl("run", "--", "no-such", "program", code=127)
    assert "not a directory" in pm.ctl("run", "--workdir", "gone", "--", "true", code=1).stderr


def test_a_command_cannot_read_or_write_the_wire(local_client):
    ran = local_client.run("cat; ls /dev/fd/ | tr '\\n' ' '")
    assert ran.stdout.split() == ["0", "1", "2", "3"]


def test_at_its_timeout_a_command_dies_with_its_descendants(jobs):
    drive_node(jobs.machine, CLOCK_JUMPS_ON_REQUEST)
    caller = jobs.machine.start("orca-ctl", "run", "-n", "local", "--timeout", 600, "--", STUBBORN)
    assert caller.stdout.readline() == b"started\n"
    doomed = [jobs.process("main"), jobs.process("stray")]
    jobs.machine.write("time-is-up", "")
    doomed[0].parent().send_signal(signal.SIGCHLD)  # Wakes the process that keeps the time.
    assert caller.wait(60) == 124
    assert not any(map(alive, doomed))


@pytest.mark.parametrize("fault", ["ctrl-c", "controller killed", "link cut", "server killed"])
def test_a_command_dies_with_its_call(sandbox, pm, fault):
    node = sandbox.add_node(relay=True)
    jobs = Jobs(node, None)
    caller = pm.start("orca-ctl", "run", "--", f"echo ran >> runs; {STUBBORN}")
    assert caller.stdout.readline() == b"started\n"
    doomed = [jobs.process("main"), jobs.process("stray")]

    if fault == "link cut":
        node.relay.cut()
    elif fault == "server killed":
        doomed[0].parent().parent().kill()
    else:
        caller.send_signal(signal.SIGINT if fault == "ctrl-c" else signal.SIGKILL)

    assert caller.wait(60) == {"ctrl-c": 130, "controller killed": -9}.get(fault, 70)
    wait_until(lambda: not any(map(alive, doomed)), "the command to die")
    assert (node.home / "runs").read_text() == "ran\n"


def test_a_killed_monitor_is_not_called_a_bug_and_its_command_is_ended(local, local_client):
    with pytest.raises(OrcaError, match="CHILD_KILLED"):
        local_client.run("echo $$ > main.pid; kill -KILL $PPID; exec sleep 600")
    pid = int((local.home / "main.pid").read_text())
    wait_until(lambda: not psutil.pid_exists(pid), "the command to be reaped")


def test_run_returns_when_the_command_ends_though_something_still_holds_its_output(jobs):
    assert jobs.client.run("sleep 600 & echo $! > left.pid; echo done").stdout == "done\n"
    left = jobs.process("left")
    assert jobs.client.run("sleep 600", timeout_seconds=0.1).timed_out
    assert alive(left), "a later command's sweep took what an earlier one had left"


def test_captured_output_keeps_its_head_and_tail(local_client):
    ran = local_client.run("seq 2000000; echo small >&2", max_output_chars=1000)
    assert ran.truncated and len(ran.stdout) == 1000
    assert ran.stdout.startswith("1\n2\n") and ran.stdout.endswith("\n2000000\n")
    assert ran.stderr == "small\n"


@pytest.mark.parametrize("limit", [2, 3, 9, 10, 11, 500])
def test_a_capture_never_splits_a_character_or_passes_its_limit(limit):
    capture = Capture(limit)
    for byte in "añb€c𝄞d€ñe".encode():
        capture.add(bytes([byte]))
    assert len(capture.text()) == min(limit, 10)
    assert "\ufffd" not in capture.text() and capture.text().endswith("e")
    assert capture.is_truncated == (limit < 10)


@pytest.mark.parametrize("command", ["", [], "a\0b"])
def test_an_impossible_command_is_refused(pm, command):
    with pm.client("local") as client, pytest.raises(OrcaError, match="USAGE"):
        client.run(command)
