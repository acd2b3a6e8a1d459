"""No limit, archive, cleanup, hang-up or deleted file hides work from `status` and `wait`."""

import shutil
import signal

import psutil
import pytest

from tests.support.waiting import wait_until
from tests.support.workers import Site, drive_node

COMMIT = "git -c user.name=w -c user.email=w@example.com commit -q --allow-empty -m work"
REPORT = """echo '{"status": "done", "summary": "Fixed."}' > .orca-worker/STATUS.json"""
FINISH = f"{COMMIT} && {REPORT} && exec sleep 600"


def run_jobs(client, count):
    sessions = [f"later-{number}" for number in range(count)]
    for session in sessions:
        client.launch(session, "true")
    client.wait(sessions)


def test_limits_and_the_archive_cut_only_history(local, local_client, project):
    drive_node(local, "from node_agent.jobs import retention\nretention.KEPT_FINISHED = 1")
    Site(local, local, project).call(local_client, "fix")
    local_client.stop("fix")
    local_client.launch("bad", "exit 3")
    local_client.wait("bad")
    assert len(local_client.status().jobs) == 2
    run_jobs(local_client, 4)
    archive = local.home / ".local/state/orca/hosts/local/archive"
    assert {"fix", "bad"} <= {path.name for path in archive.iterdir()}

    reply = local_client.status(finished_limit=0)
    assert {job.session for job in reply.jobs} == {"fix", "bad"}
    assert reply.left_out == {"earlier": 4}
    assert [job.session for job in local_client.status(job_limit=1).jobs] == ["bad"]
    table = local.ctl("status").stdout
    assert table.startswith("1 needs you (!), 1 to clean up, 4 earlier jobs\n")

    local_client.cleanup("fix", local_project=str(project))
    local_client.status("bad", dismiss=True)
    for _ in range(2):
        reply = local_client.status(finished_limit=0)
        assert (reply.jobs, reply.left_out) == ([], {"earlier": 6})


def test_a_worker_that_was_done_stays_done_after_cleanup(local, local_client, project):
    Site(local, local, project).call(local_client, "fix", command=FINISH)
    assert local_client.wait("fix").exit_code() == 0
    local_client.cleanup("fix", local_project=str(project))

    (worker,) = local_client.status("fix").jobs
    assert (worker.state, worker.exit_code, worker.cleaned_up) == ("succeeded", 0, True)
    assert (worker.reported, worker.report["summary"]) == ("done", "Fixed.")
    assert local.ctl("wait", "fix").stdout.startswith("fix on local: done")


def spawn_held_in_setup(site):
    """Start a spawn whose setup command waits, and return its process and the node's server."""
    home = site.node.home
    site.configure_project(setup_command="[ -e ~/go ] || { touch ~/in-setup; sleep 600; }")
    spawning = site.start_spawn("fix")
    wait_until((home / "in-setup").exists)
    (server,) = psutil.Process(spawning.pid).children()
    return spawning, server


def test_a_spawn_undone_by_a_hang_up_shows_until_it_is_repeated(local, project):
    site = Site(local, local, project)
    told = local.write("told", "")
    local.ctl("config", "set", "-n", "local", "notify_command", "cat >> told")
    spawning, _ = spawn_held_in_setup(site)
    spawning.kill()
    spawning.communicate()
    wait_until(lambda: not site.jobs())

    assert "nothing was started" in wait_until(told.read_text)
    (job,) = local.ctl_json("status")["jobs"]
    assert (job["session"], job["state"]) == ("fix", "failed")
    assert "nothing was started" in job["needs_you"]["message"]
    assert "nothing was started" in local.ctl("wait", "fix", code=2).stdout
    assert "fix never started" in local.ctl("logs", "fix", code=1).stderr

    local.write("go", "")
    site.spawn("fix")
    assert [job["state"] for job in local.ctl_json("status")["jobs"]] == ["running"]


def test_wait_ends_when_the_launcher_is_killed(local, project):
    site = Site(local, local, project)
    spawning, server = spawn_held_in_setup(site)
    spawning.send_signal(signal.SIGSTOP)
    server.kill()
    spawning.kill()
    spawning.communicate()

    (waited,) = local.ctl_json("wait", "fix", "--timeout", "30", code=2)["jobs"]
    assert waited["outcome"] == "failed"
    assert "interrupted" in waited["job"]["note"]
    assert not site.jobs()
    local.ctl("status", "fix", "--dismiss")
    assert local.ctl_json("status")["jobs"] == []


@pytest.mark.parametrize(
    ("deleted", "first_command"), [(".local/state/orca", "status"), (".local/state", "stop")]
)
def test_a_running_job_outlives_its_state_directory(local, local_client, deleted, first_command):
    local_client.launch("train", "echo $$ > pid.new; mv pid.new pid; exec sleep 600")
    local_client.launch("other", "until [ -e go ]; do sleep 0.1; done; exit 3")
    wait_until((local.home / "pid").exists)
    trainer = psutil.Process(int((local.home / "pid").read_text()))
    shutil.rmtree((local.home / deleted).rename(local.home / "trash"))

    if first_command == "status":
        jobs = local.ctl_json("status")["jobs"]
        assert {job["session"]: job["state"] for job in jobs} == dict.fromkeys(
            ["train", "other"], "running"
        )
        assert "records were deleted" in jobs[0]["note"]
    assert local.ctl_json("stop", "train")["state"] == "stopped"
    assert not trainer.is_running()
    local.write("go", "")
    assert local_client.wait("other").jobs[0].job.exit_code == 3
