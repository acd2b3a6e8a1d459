"""The real release 0.1 and this one on the same node, each taking over the other's live work."""

from pathlib import Path

import pytest

from tests.support import agent_workers, repositories
from tests.support.model_server import ModelServer, Say
from tests.support.nvidia_smi import FakeGpus
from tests.support.waiting import wait_until
from tests.support.workers import Site, spawn_words

PATCH = "*** Begin Patch\n*** Update File: a.txt\n-old\n+new\n*** End Patch\n"


def test_running_jobs_are_seen_repeated_waited_for_and_stopped(node, releases):
    first, second = releases
    FakeGpus(node, 1)
    saving = "trap 'touch saved; exit' TERM; echo begun; while sleep 0.1; do :; done"
    train = ["train", "--gpus", "1", "--", saving]
    started = first("launch", *train)["job"]
    first("launch", "fails", "--", "until [ -e go ]; do sleep 0.1; done; exit 5")

    repeated = second("launch", *train)
    assert (repeated["repeated"], repeated["job"]["job_id"]) == (True, started["job_id"])
    assert second("launch", "other", "--gpus", "1", "--", "true", code=4)
    second("gc", "--execute", "--older-than", "0")
    node.write("go", "")
    assert second("wait", "fails", code=2)["jobs"][0]["job"]["exit_code"] == 5
    wait_until(lambda: "begun" in second("logs", "train")["lines"])
    stopped = second("stop", "train")

    assert (stopped["was_running"], stopped["gpus_free"]) == (True, True)
    assert (node.home / "saved").exists()
    for release in releases:
        ended = {j["session"]: (j["state"], j["exit_code"]) for j in release("status")["jobs"]}
        assert ended == {"train": ("stopped", 143), "fails": ("failed", 5)}


def test_a_patch_is_recognised_and_rolled_back(node, releases):
    first, second = releases
    file = node.write("work/a.txt", "old\n")
    patch = ["patch", "--workdir", "work", "--patch-id", "edit"]
    assert first(*patch, input=PATCH)["state"] == "applied"

    assert second(*patch, input=PATCH)["state"] == "already_applied"
    assert second("rollback", "edit")["state"] == "rolled_back"

    assert file.read_text() == "old\n"
    assert first("patches")["patches"][0]["state"] == "rolled_back"


def test_a_live_worker_keeps_its_lease_and_its_work_comes_home(pm, node, project, releases):
    first, second = releases
    site = Site(pm, node, project)
    site.configure_node(concurrency={"max_per_provider": 1})
    work = "echo 1 > a && git add a && git commit -qm Work && echo 2 > b && exec sleep 600"
    words = spawn_words(node, "fix", "--verify-cmd", "test -e a", command=work)
    spawned = first(*words, cwd=project)
    wait_until(Path(spawned["worktree"], "b").exists)

    assert second(*words, cwd=project)["job_id"] == spawned["job_id"]
    refused = second(*spawn_words(node, "more"), cwd=project, code=4)
    assert refused["error"]["code"] == "PROVIDER_LEASES_TAKEN"
    node.write(spawned["status_file"], '{"status": "done"}')
    assert second("collect", "fix", "--verify", cwd=project)["commits_ahead"] == 1
    assert first.job("fix")["reported"] == "done"
    edits = second("cleanup", "fix", cwd=project)["rescue_refs"][-1]["ref"]

    assert pm.git(project, "show", f"{edits}:a", f"{edits}:b").split() == ["1", "2"]
    site.assert_workers(0)
    assert first.job("fix")["cleaned_up"]


@pytest.mark.parametrize("backend", ["claude-code", "codex"])
def test_a_real_agent_takes_messages_and_is_resumed(pm, node, project, releases, backend):
    first, second = releases
    repositories.clone(pm, project, node)
    with ModelServer() as model:
        agent_workers.equip(node, model, backend)
        model.script("the task", Say("One."), Say("Two."), Say("Three."))
        options = ["--api-provider", agent_workers.PROVIDER, "--trust-worktree"]
        words = spawn_words(node, "fix", *options, backend=backend, command=None)

        def await_reply(text):
            wait_until(lambda: second.job("fix")["last_message"] == text, text, 60)
            assert first.job("fix")["last_message"] == text

        first(*words, "--prompt", "the task", cwd=project)
        await_reply("One.")
        assert second("send", "fix", "Go on.")["confirmed"]
        await_reply("Two.")
        second("stop", "fix")
        second(*words, "--resume", "--prompt", "Once more.", cwd=project)
        await_reply("Three.")
