"""The real agents, started by the commands that the older dispatch scripts generate."""

import json
import shlex

from tests.support.agent_workers import NODE_KEY, PROVIDER
from tests.support.model_server import Say, Shell
from tests.support.waiting import wait_until


def test_the_provider_wrapper_and_a_settings_file(hire, node, model):
    worker = hire("claude-code")
    own_hook = [{"hooks": [{"type": "command", "command": 'touch "$HOME/own-hook-ran"'}]}]
    settings = {
        "env": {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_AUTH_TOKEN": "sk-of-the-file"},
        "hooks": {"Stop": own_hook},
        "permissions": {"allow": ["Bash(printenv *)"]},
    }
    file = str(node.write("keys/vendor.json", json.dumps(settings)))
    wrapper = ["bash", "/skill/scripts/claude-provider-env.sh", "--settings", file, "--model", "m1"]
    command = shlex.join([*wrapper, "--no-mcp", "--", "claude", "--settings", file])
    script = model.script("the task", Shell("printenv ANTHROPIC_DEFAULT_HAIKU_MODEL"), Say("Done."))
    worker.spawn("--command", command, "--prompt", "the task", "--trust-worktree", provider="label")

    status = worker.reaches(activity="idle", last_message="Done.")
    assert status.provider == "label"
    assert {(request.key, request.model) for request in model.requests} == {
        ("sk-of-the-file", "m1")
    }
    assert script.requests[-1].tool_results == ["m1"]
    wait_until((node.home / "own-hook-ran").exists)


def test_a_one_shot_run_reads_its_task_from_a_file_and_ends(hire, node, model, backend):
    worker = hire(backend)
    task = shlex.quote(str(node.write("task.md", "the task in a file")))
    program = {"claude-code": "claude -p --model m1", "codex": "codex exec -m m1 -"}[backend]
    unset = ["env", "-u", "ANTHROPIC_API_KEY"]
    command = shlex.join([*unset, "bash", "-c", f"{program} < {task}"])
    script = model.script("the task in a file", Say("Done at once."))
    worker.spawn("--command", command, "--model", "m1", provider=PROVIDER)

    assert worker.ctl("wait", "--json").json["jobs"][0]["outcome"] == "done"
    assert [(request.key, request.model) for request in script.requests] == [(NODE_KEY, "m1")]
    assert "Done at once." in worker.ctl("logs").stdout
    assert worker.client.transcript("fix", last=True).entries[0].text == "Done at once."
    assert worker.client.usage("fix").tokens.output > 0
