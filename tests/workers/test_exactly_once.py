"""Whatever dies at whatever step, repeating the command gives one worker with one task."""

import itertools
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from node_agent.protocol.errors import OrcaError
from tests.support import outside
from tests.support.waiting import wait_until
from tests.support.workers import Site, drive_node, spawn_words

# Before the step that the file counts down to: a rename or link of a record, or another program.
FAULT = """
import os, signal
from node_agent.system.store import disk
from node_agent.system.process import programs

def counted(call):
    def step(*arguments, **options):
        if os.path.exists(COUNTDOWN) and is_a_step(arguments[0]):
            with open(COUNTDOWN) as file:
                left = int(file.read())
            if left == 0:
                os.unlink(COUNTDOWN)
                FAULT
            with open(COUNTDOWN, "w") as file:
                file.write(str(left - 1))
        return call(*arguments, **options)
    return step

def is_a_step(subject):
    looks = {"rev-parse", "get-url", "fetch", "check-ref-format", "for-each-ref"}
    looks |= {"ls-remote", "--list", "status", "rev-list", "grep", "ls-files"}
    if isinstance(subject, list):
        if subject[-3:-1] == ["symbolic-ref", "--quiet"]:
            return False
        return not looks & set(subject)
    return "/orchestration/.orca" not in subject  # Those only count fetches.

disk.rename, disk.link, programs.run = map(counted, (disk.rename, disk.link, programs.run))
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
FULL_DISK = "raise OSError(28, 'No space left on device')"


def with_fault(countdown, fault):
    return FAULT.replace("COUNTDOWN", repr(str(countdown))).replace("FAULT", fault)


class Rounds:
    """Numbered spawns whose workers note each task that they are started with, and then end."""

    def __init__(self, site):
        self.site = site
        self.starts = site.pm.write("starts", "")
        self.command = f'cat "$WORKER_SESSION_CONTEXT/TASK.md" >> {self.starts}'
        self.countdown = site.pm.home / "countdown"
        self.count = 0
        site.pm.configure(site.node.name, max_workers=100)

    def call(self, client):
        return self.site.call(client, f"s{self.count}", command=self.command, prompt=self.task())

    def words(self):
        prompt = ("--prompt", self.task())
        return spawn_words(self.site.node, f"s{self.count}", *prompt, command=self.command)

    def task(self):
        return f"task {self.count}\n"

    def repeat_and_check(self, client):
        made = self.call(client)
        wait_until(lambda: client.status(made.session).jobs[0].state == "succeeded")
        self.count += 1
        assert self.starts.read_text() == "".join(f"task {n}\n" for n in range(self.count))
        assert {entry["state"] for entry in self.site.ledger().values()} == {"dispatched"}
        assert len(self.site.jobs()) == self.count
        assert self.site.traces() == {**dict.fromkeys(self.site.traces(), self.count), "leases": 1}
        return made.repeated


@pytest.mark.parametrize("fault", [KILL, FULL_DISK], ids=["killed", "full disk"])
def test_the_node_fails_at_each_step(site, local_client, fault):
    rounds = Rounds(site)
    drive_node(site.pm, with_fault(rounds.countdown, fault))
    rounds.repeat_and_check(local_client)
    for step in itertools.count():
        rounds.countdown.write_text(str(step))
        before = site.traces()
        try:
            rounds.call(local_client)
        except OrcaError as error:
            assert not rounds.countdown.exists()
            if fault == KILL:
                assert error.exit_code == 70
                assert site.ledger()[f"s{rounds.count}"]["state"] == "uncertain"
            else:
                assert "No space left" in error.message
                assert {**site.traces(), "leases": 1} == before
        if rounds.countdown.exists():
            break
        rounds.repeat_and_check(local_client)
    assert step > 12


def test_the_controller_is_killed_at_each_step(site, local_client):
    rounds = Rounds(site)
    rounds.repeat_and_check(local_client)
    driver = f"import sys\nsys.path[0] = {str(outside.CHECKOUT)!r}\n"
    driver += f"{with_fault(rounds.countdown, KILL)}\nfrom controller.main import main\nmain()"
    repeated = []
    for step in range(2):
        rounds.countdown.write_text(str(step))
        words = (sys.executable, "-c", driver, *rounds.words())
        site.pm.run(*words, cwd=site.project, code=-signal.SIGKILL)
        repeated.append(rounds.repeat_and_check(local_client))
    assert repeated == [False, True]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_controller_that_dies_during_setup_leaves_nothing_after_status(site, ending):
    began = site.pm.home / "began"
    site.configure_project(setup_command=f"touch {began}; sleep 600")
    sending = site.start_spawn("fix")
    wait_until(began.exists)
    site.pm.ctl("status", "-n", "local")
    assert site.ledger()["fix"]["state"] == "pending"
    os.kill(sending.pid, ending)
    sending.wait()
    assert site.ledger()["fix"]["state"] == ("pending" if ending == signal.SIGKILL else "uncertain")
    wait_until(lambda: not site.jobs())
    site.pm.ctl("status", "-n", "local")
    site.assert_workers(0)


def test_the_link_is_cut_throughout_a_spawn(sandbox, pm, project):
    node = sandbox.add_node(relay=True)
    site = Site(pm, node, project)
    rounds = Rounds(site)
    outcomes = set()
    with pm.client("gpu1") as client:
        rounds.repeat_and_check(client)
        node.relay.reset_counts()
        rounds.call(client)
        sizes = dict(node.relay.bytes)
        rounds.repeat_and_check(client)
        for direction, share in itertools.product(sizes, (0.2, 0.5, 0.9)):
            cuts = node.relay.cuts
            node.relay.cut_after(**{direction: int(sizes[direction] * share)})
            try:
                rounds.call(client)
            except OrcaError as error:
                outcomes.add(error.exit_code)
            assert node.relay.cuts == cuts + 1
            outcomes.add("repeated" if rounds.repeat_and_check(client) else "new")
    assert {70, "repeated", "new"} <= outcomes <= {65, 70, "repeated", "new"}


def test_status_settles_a_lost_reply_and_an_unreachable_node_does_not(remote_site):
    site, pm, node = remote_site, remote_site.pm, remote_site.node
    lose_the_reply = "start.await_delivery = lambda *_: os._exit(1)"
    drive_node(node, f"import os\nfrom node_agent.workers.agents import start\n{lose_the_reply}")
    assert site.refusal("fix", code=70)["code"] == "REPLY_LOST"
    assert site.ledger()["fix"]["state"] == "uncertain"

    pm.configure("gpu1", ssh_alias="nowhere")
    assert "may have started the worker" in site.refusal("fix", code=70)["message"]
    assert site.refusal("other", code=65)["code"] == "REMOTE_NODE_UNREACHABLE"
    pm.configure("gpu1", ssh_alias="gpu1")
    (job,) = pm.ctl_json("status", "-n", "gpu1")["jobs"]
    (entry,) = site.ledger().values()
    assert (entry["state"], entry["job_id"]) == ("dispatched", job["job_id"])
    assert entry["remote"]["status_file"] == job["status_file"]


def test_a_repeat_passes_no_gate_and_a_different_spawn_is_refused(site, local_client):
    first = site.call(local_client, "fix", prompt="one")
    for difference in ({"prompt": "two"}, {"prompt": "one", "branch": "other"}):
        assert site.refused(local_client, "fix", **difference).code == "SESSION_TAKEN"
    assert site.refused(local_client, "other", branch="fix").code == "BRANCH_EXISTS"
    site.pm.configure("local", enabled=False, max_workers=0, min_free_memory_percent=100)
    again = site.call(local_client, "fix", prompt="one")
    assert (again.job_id, again.repeated) == (first.job_id, True)
    site.assert_workers(1)


def test_a_name_is_held_until_cleanup_whichever_controller_asks(site, local_client):
    first = site.call(local_client, "fix")
    local_client.stop("fix")
    os.unlink(site.project / ".git/orchestration/remote-dispatches/local/fix.json")
    assert "add --resume" in site.refused(local_client, "fix", command="true").hint
    again = site.call(local_client, "fix")
    assert (again.job_id, again.state) == (first.job_id, "stopped")
    site.pm.ctl("cleanup", "fix", "-n", "local", cwd=site.project)
    site.assert_workers(0)
    assert site.call(local_client, "fix").job_id != first.job_id


def test_resume_restarts_an_ended_worker_in_its_worktree(site, local_client):
    pm = site.pm
    pm.write(pm.config_dir / "team.settings.json", '{"env": {"OPENAI_API_KEY": "team"}}')
    site.configure_project(setup_command="echo setup >> notes")
    assert site.refused(local_client, "fix", resume=True).code == "NOTHING_TO_RESUME"
    command = "echo $OPENAI_API_KEY >> notes; git commit -q --allow-empty -m x; exec sleep 600"
    first = site.call(local_client, "fix", command=command, api_provider="team")
    notes = Path(first.worktree, "notes")
    assert site.refused(local_client, "fix", resume=True).code == "SESSION_TAKEN"

    for rounds in (1, 2):
        wait_until(lambda n=rounds: local_client.status("fix").jobs[0].commits_ahead == n)
        Path(first.status_file).write_text(json.dumps({"status": "failed"}))
        os.utime(first.status_file, (1, 1))
        local_client.stop("fix")
        assert site.refused(local_client, "fix", resume=True, branch="x").exit_code == 64
        assert site.ledger()["fix"]["branch"] == "fix"
        resumed = pm.ctl_json("spawn", "fix", "--resume")
        assert (resumed["worktree"], resumed["repeated"]) == (first.worktree, False)
        assert pm.ctl_json("spawn", "fix", "--resume")["job_id"] == resumed["job_id"]
        assert local_client.status("fix").jobs[0].reported is None
    wait_until(lambda: notes.read_text() == "setup\nteam\nteam\nteam\n")
    site.assert_workers(1)
