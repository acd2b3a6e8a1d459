"""The real agents take a task, with the node's keys, from spawn to a pushed commit."""

import json

import psutil

from tests.support.agent_workers import NODE_KEY, reporting, write_file
from tests.support.model_server import ModelServer, Say, Shell

AWKWARD = "--help is not a flag\n\t$(touch pwned) `id` #{pane_id} 'é\" 中文 עברית 🙂 \\\n"
VERIFY = 'python3 -c \'print(6*7); open("verified", "w")\' && python3 -m this | tail -n 1'


def rival_variables(url, whose):
    keys = (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "OPENAI_API_KEY",
    )
    return dict.fromkeys(keys, f"sk-{whose}") | {
        "ANTHROPIC_BASE_URL": url,
        "OPENAI_BASE_URL": f"{url}/v1",
        "ANTHROPIC_MODEL": f"model-{whose}",
        "ANTHROPIC_CUSTOM_HEADERS": f"X-Api-Key: sk-{whose}",
    }


def plant_rivals(pm, node, url):
    """Another key and endpoint in every place from which an agent might take one."""
    pm.set_env(**rival_variables(url, "pm"))
    pm.ssh_config.write_text("SendEnv ANTHROPIC_* OPENAI_*\n" + pm.ssh_config.read_text())
    node.tmux("new-session", "-d", "-s", "own", "sleep 600", env=rival_variables(url, "tmux"))
    exports = "".join(f"export {k}='{v}'\n" for k, v in rival_variables(url, "profile").items())
    node.write(".profile", exports, append=True)
    own_hook = [{"hooks": [{"type": "command", "command": 'touch "$HOME/own-hook-ran"'}]}]
    settings = {
        "env": rival_variables(url, "settings") | {"CLAUDE_CODE_USE_BEDROCK": "1"},
        "apiKeyHelper": "echo sk-helper",
        "model": "model-settings",
        "hooks": {"Stop": own_hook},
    }
    node.write(".claude/settings.json", json.dumps(settings))
    node.write(".claude.json", json.dumps({"primaryApiKey": "sk-login", "ownSetting": ["é"]}))
    node.write(".codex/auth.json", json.dumps({"OPENAI_API_KEY": "sk-login"}))
    node.write(
        ".codex/config.toml",
        'model = "model-config"\nmodel_provider = "own"\n'
        """notify = ["sh", "-c", 'touch "$HOME/own-hook-ran"']\n"""
        f'[model_providers.own]\nname = "own"\nbase_url = "{url}/v1"\n'
        # The scratch machines are in /tmp, which the sandbox would leave open.
        "[sandbox_workspace_write]\nexclude_slash_tmp = true\nexclude_tmpdir_env_var = true\n"
        "[analytics]\nenabled = false\n",
    )


def command_lines(sandbox):
    for process in sandbox.processes():
        try:
            yield " ".join(process.cmdline())
        except psutil.Error:
            continue


def files_holding(key, *directories):
    files = (path for top in directories for path in top.rglob("*") if path.is_file())
    return {path.name for path in files if key.encode() in path.read_bytes()}


def test_a_worker_finishes_unattended_with_the_nodes_key(sandbox, pm, node, model, hire, backend):
    worker = hire(backend)
    task = AWKWARD + "".join(f"{n:07} {'of the task ' * 10}ends.\n" for n in range(7600))
    assert len(task) > 1_000_000
    script = model.script(
        "is not a flag",
        write_file(backend, "fixed.txt", "fixed"),
        Shell(VERIFY),
        Shell("project-lint --all"),
        Shell("git add fixed.txt && git commit -m \"$(cat <<'EOF'\nFix it\n\nWhy.\nEOF\n)\""),
        Shell("git fetch origin && git rebase origin/main"),
        Shell("git push -u origin node-gpu1/fix"),
        Shell("gh pr create --base main --fill"),
        reporting(backend, "done"),
        Say(f"All done, with {NODE_KEY}."),
    )
    node.add_program("gh", 'case "$2" in create) echo "$@" > "$HOME/gh-ran";; *) exit 1;; esac')
    node.add_program("project-lint", 'touch "$HOME/linted"')
    pm.write(worker.project / ".orca-fleet.toml", 'allow = ["project-lint --all"]')
    pm.ctl("config", "set", "defaults.trust_worktree", "true")
    with ModelServer() as rival:
        plant_rivals(pm, node, rival.url)
        flags = ["--model", "chosen-model", "--verify-cmd", VERIFY, "--pr"]
        spawned = worker.spawn("--prompt-file", pm.write("task.md", task), *flags, "--json")
        status = worker.reaches(activity="idle", reported="done", holds_slot=False)
        assert rival.requests == []

    first = script.requests[0]
    assert task in first.text
    assert f"{worker.worktree}/.orca-worker/STATUS.json" in first.text
    assert "Commit your work" in first.text
    assert "gh pr create" in first.text
    assert {request.key for request in model.requests} == {NODE_KEY}
    assert {request.model for request in script.requests} == {"chosen-model"}

    assert (worker.worktree / "verified").exists() and (node.home / "linted").exists()
    origin = pm.git(worker.project, "remote", "get-url", "origin")
    assert pm.git(origin, "show", "node-gpu1/fix:fixed.txt") == "fixed"
    assert node.git(worker.worktree, "status", "--porcelain") == "?? verified"
    assert (node.home / "gh-ran").read_text() == "pr create --base main --fill\n"
    assert (node.home / "own-hook-ran").exists()
    assert json.loads((node.home / ".claude.json").read_text())["ownSetting"] == ["é"]

    assert status.task_delivered
    assert status.last_message.startswith("All done, with ")
    assert NODE_KEY not in spawned.stdout + spawned.stderr + repr(status)
    shown = "\n".join(command_lines(sandbox))
    assert worker.backend.removesuffix("-code") in shown
    assert NODE_KEY not in shown
    assert "is not a flag" not in shown
    assert "bypass" not in shown.lower()
    assert "skip-permissions" not in shown

    assert files_holding(NODE_KEY, node.home / ".codex/shell_snapshots") == set()
    worker.ctl("stop")
    assert worker.status().state == "stopped"
    ours = (node.home / ".local/state", pm.home / ".local/state", worker.clone, worker.project)
    assert files_holding(NODE_KEY, *ours) == set()
