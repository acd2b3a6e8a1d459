"""`stop` does not wait for ever on a launch that has frozen."""

import os

import pytest

from tests.jobs.conftest import alive
from tests.support.workers import drive_node

LAUNCH = ["orca-ctl", "launch", "-n", "local", "job", "--", "touch ran; sleep 600"]
IMPATIENT = "from node_agent.jobs.runners.tmux import stopping\nstopping._LAUNCH_SECONDS = 1\n"
FREEZE_BEFORE_TMUX = """
import os, signal
from node_agent.jobs import launch

def freeze(*arguments, real=launch._start):
    with open(os.path.expanduser("~/launcher.pid"), "w") as file:
        print(os.getpid(), file=file)
    os.kill(os.getpid(), signal.SIGSTOP)
    real(*arguments)

launch._start = freeze
"""


@pytest.mark.parametrize("then", ["continues", "is killed"])
def test_a_frozen_launch_is_cancelled_and_never_starts(jobs, then):
    drive_node(jobs.machine, IMPATIENT + FREEZE_BEFORE_TMUX)
    launching = jobs.machine.start(*LAUNCH)
    launcher = jobs.process("launcher")
    try:
        error = jobs.machine.ctl_json("stop", "-n", "local", "job", code=1, timeout=30)["error"]
        assert "will not start" in error["message"]
        assert f"kill -KILL {launcher.pid}`" in error["hint"]
    finally:
        launcher.resume() if then == "continues" else launcher.kill()

    said = launching.communicate(timeout=60)[1].decode()
    if then == "continues":
        assert "job did not start: it was stopped" in said
    else:
        assert jobs.client.stop("job").state == "stopped"
    assert not os.listdir(jobs.state_dir / "jobs") and not (jobs.home / "ran").exists()


def test_a_job_whose_supervisor_froze_before_starting_it_is_stopped(jobs):
    drive_node(jobs.machine, IMPATIENT)
    jobs.machine.write(".profile", "echo $$ > ~/login.pid; sleep 600\n", append=True)
    jobs.machine.start(*LAUNCH)
    login = jobs.process("login")
    supervisor = login.parent()
    supervisor.suspend()

    assert jobs.machine.ctl_json("stop", "-n", "local", "job", timeout=30)["state"] == "stopped"
    assert not alive(login) and not alive(supervisor) and not (jobs.home / "ran").exists()
