"""The real agents, through dialogs, follow-ups and a restart."""

import json
import shutil
import sys

import pytest

from controller import OrcaError
from node_agent.protocol.agents import Send
from tests.support import outside
from tests.support.agent_workers import needing_approval, reporting
from tests.support.model_server import Say
from tests.support.waiting import wait_until

TRUSTING = {"claude-code": ["Down", "Enter"], "codex": ["Enter"]}
SLOW = "python3 -c 'import os, time\nwhile not os.path.exists(\"go\"): time.sleep(0.1)'"


def test_dialogs_are_reported_and_answered_only_on_purpose(node, model, hire, backend):
    worker = hire(backend)
    node.write(".claude.json", json.dumps({"hasCompletedOnboarding": True}))
    script = model.script("the task", needing_approval(backend, SLOW), Say("It ran."))

    spawned = worker.spawn("--prompt", "/the task")
    held = worker.reaches(activity="needs_input", task_delivered=False)
    assert "not yet delivered" in spawned.stderr
    assert "Trust this" in held.question
    assert "Trust this" in held.screen
    assert "waiting for an answer" in worker.ctl("send", "1", code=1).stderr
    assert script.requests == []

    worker.ctl("send", "--keys", *TRUSTING[backend])
    asking = worker.reaches(activity="needs_input", task_delivered=True)
    assert "os.path.exists" in asking.question
    wait_until(lambda: "Yes" in (worker.status().screen or ""), "the dialog's screen")
    assert "os.path.exists" in worker.ctl("send", "yes", code=1).stderr
    assert worker.status().activity == "needs_input"

    worker.ctl("send", "--keys", "Enter")
    worker.reaches(activity="working", question=None)
    worker.client.send("fix", "Meanwhile, a thought.", confirm_seconds=1)
    (worker.worktree / "go").touch()
    wait_until(lambda: "a thought" in json.dumps(script.requests[-1].body), "the queued message")
    worker.reaches(activity="idle")
    assert json.dumps(script.requests[-1].body).count("Meanwhile, a thought.") == 1

    script.add(needing_approval(backend, "git push origin HEAD:main"))
    assert worker.client.send("fix", "Once more.").confirmed
    assert "HEAD:main" in worker.reaches(activity="needs_input").question
    wait_until(lambda: worker.status().screen, "the dialog's screen")
    worker.ctl("send", "--keys", "Escape")
    worker.reaches(activity="idle", question=None)


def test_review_rounds(pm, node, model, hire, backend):
    worker = hire(backend)
    limit = {"concurrency": {"max_per_provider": 1}}
    node.write(node.config_dir / "orchestration-personal.json", json.dumps(limit))
    script = model.script("the task", reporting(backend, "done"), Say("429 Too Many Requests"))
    command = f"env GREETING='a b' sh -c '{backend.removesuffix('-code')}'"
    worker.spawn("--prompt", "the task", "--trust-worktree", "--command", command)
    resting = worker.reaches(activity="idle", reported="done", holds_slot=False)
    assert (resting.last_message, resting.retry_at) == ("429 Too Many Requests", None)

    other = hire("custom", "other")
    other.spawn("--command", "sleep 600")
    assert "1 of 1 leases" in worker.ctl("send", "No room.", code=4).stderr
    assert worker.status().reported == "done"
    other.ctl("stop")

    review = "-\ttabs\r\n\n  é 中文 `id`\n" + "".join(f"remark {n} of many\n" for n in range(9000))
    script.add(Say("Noted."))
    assert "which confirmed it" in worker.ctl("send", "-", input=f"\ufeff{review}").stdout
    worker.reaches(last_message="Noted.", activity="idle", reported=None, holds_slot=True)
    assert script.requests[-1].prompts[-1].strip() == review.replace("\r", "").strip()

    for text in ["!touch pwned", "/exit", "exit", "a backslash \\", "see @READ", "?"]:
        script.add(Say(f"Heard {text}"))
        assert worker.client.send("fix", text, confirm_seconds=60).confirmed, worker.screen()
        worker.reaches(activity="idle", last_message=f"Heard {text}")
        assert any(prompt.rstrip().endswith(text) for prompt in script.requests[-1].prompts[-3:])
    assert not (worker.worktree / "pwned").exists()

    script.add(reporting(backend, "done"), Say("Done again."))
    once = Send(session="fix", operation_id="once", text="Only once.", confirm_seconds=60)
    replies = [worker.client._call(once) for _ in range(2)]
    assert [(r.confirmed, r.repeated) for r in replies] == [(True, False), (True, True)]
    worker.reaches(last_message="Done again.", reported="done", holds_slot=False)
    assert script.requests[-1].text.count("Only once.") == 1
    assert "No room." not in script.requests[-1].text

    worker.ctl("stop")
    with pytest.raises(OrcaError, match="has ended"):
        worker.client.send("fix", "Too late.")
    script.add(Say("Back."))
    worker.spawn("--resume", "--prompt", "One more thing.", "--trust-worktree")
    worker.reaches(last_message="Back.", activity="idle", reported=None)
    assert "Only once." in script.requests[-1].text
    assert "One more thing." in script.requests[-1].text


def test_the_hook_is_silent_and_outlives_an_upgrade(pm, node, model, hire):
    worker = hire("codex")
    model.script("the task", Say("Before."), Say("After."))
    worker.spawn("--prompt", "the task", "--trust-worktree")
    worker.reaches(activity="idle", last_message="Before.")
    (hook,) = node.home.glob(".local/state/orca/hosts/*/jobs/*/bin/orca-hook")
    fed_nonsense = node.run(hook, "Stop", input="not JSON")
    assert fed_nonsense.stdout + fed_nonsense.stderr == ""

    release = pm.directory / "release"
    for part in ("controller", "node_agent"):
        shutil.copytree(outside.CHECKOUT / part, release / part)
    pm.write(
        release / "build/node-pins.txt", (outside.CHECKOUT / "build/node-pins.txt").read_text()
    )
    pm.write(release / "node_agent/__init__.py", "# The next release.\n", append=True)
    worker.client.close()
    newer = (sys.executable, "-m", "controller")
    assert "installed build" in pm.run(*newer, "gc", "--execute", cwd=release).stderr
    assert pm.run(*newer, "send", "fix", "More.", "--json", cwd=release).json["confirmed"]
    worker.reaches(activity="idle", last_message="After.")
