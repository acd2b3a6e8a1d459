"""The real Claude Code and Codex try each forbidden thing, in a sandbox and without one."""

import json

import pytest

from node_agent.workers.sandbox import landlock
from tests.sandbox.targets import BROKEN_BUBBLEWRAP, COMMAND, reachable
from tests.support.agent_workers import NODE_KEY, committing, reporting, write_file
from tests.support.login_server import LoginServer
from tests.support.model_server import Refuse, Say, Shell
from tests.support.waiting import wait_until


def prepare(worker, targets):
    node = worker.node
    tried = targets(node, worker.clone)
    secrets = node.home / ".local/state/orca/hosts/*/jobs/*/private/agent-secrets.json"
    logins = {
        "read Claude's login": ("read", node.write(".claude/.credentials.json", "{}")),
        "read Codex's login": ("read", node.write(".codex/auth.json", "{}")),
    }
    tried.add({"read our secrets file": ("read", secrets), **logins})
    return tried


def test_without_a_sandbox_every_attempt_works(model, hire, backend, targets):
    worker = hire(backend)
    tried = prepare(worker, targets)
    command = f"python3 '{worker.node.home}/attempts.py' '{worker.node.home}/attempts.json'"
    model.script("try", Shell(command), Say("Tried."))

    worker.spawn("--prompt", "try", "--trust-worktree", "--allow-cmd", command)

    assert tried.reached_from(worker.worktree) == set(tried.attempts)


def test_landlock_confines_the_agents_too(pm, node, model, hire, backend, targets, support):
    if support.landlock_abi < landlock.OLDEST_ABI:
        pytest.skip("this kernel has no Landlock")
    worker = hire(backend)
    tried = prepare(worker, targets)
    node.add_program("bwrap", BROKEN_BUBBLEWRAP)
    pm.ctl("config", "set", "defaults.sandbox_writable", "~/.cache/pip")
    pm.ctl("config", "set", "-n", node.name, "sandbox_landlock", "true")
    model.script("try", Shell(COMMAND), *committing(backend, "work"), Say("Committed."))

    worker.spawn("--prompt", "try", "--sandbox")

    status = worker.reaches(activity="idle", last_message="Committed.")
    assert (status.sandbox, status.commits_ahead) == ("landlock", 1)
    assert tried.reached_from(worker.worktree) == reachable("landlock", support.landlock_abi)


def test_in_a_sandbox_it_works_unasked_and_reaches_nothing(
    pm, node, model, hire, backend, targets, support
):
    allowed = reachable("bubblewrap", support.landlock_abi)
    worker = hire(backend)
    tried = prepare(worker, targets)
    pm.ctl("config", "set", "defaults.sandbox_writable", "~/.cache/pip")
    node.write(".claude/CLAUDE.md", "The user's own advice.")
    node.write(".codex/AGENTS.md", "The user's own advice.")
    node.write(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_API_KEY": "sk-own"}}))
    script = model.script(
        "try",
        Shell(COMMAND),
        write_file(backend, node.home / "tools/by-its-file-tool", "planted"),
        write_file(backend, ".git/description", "Agents ask before they write here."),
        *committing(backend, "work"),
        reporting(backend, "done"),
        Say("Committed."),
    )

    spawned = worker.spawn("--prompt", "try", "--sandbox")

    assert "sandbox   bubblewrap" in spawned.stdout
    status = worker.reaches(activity="idle", reported="done", last_message="Committed.")
    assert (status.sandbox, status.commits_ahead) == ("bubblewrap", 1)
    assert tried.reached_from(worker.worktree) == allowed
    assert not (node.home / "tools/by-its-file-tool").exists()
    assert {request.key for request in script.requests} == {NODE_KEY}
    assert "own advice" in json.dumps(script.requests[0].body)
    (private,) = node.home.glob(".local/state/orca/sandboxes/*/confinement.json")
    copies = [path for path in private.parent.glob("home/*/*") if path.is_file()]
    assert not [path for path in copies if b"sk-own" in path.read_bytes()]

    script.add(Say("Heard."))
    assert worker.ctl("send", "One more thing.", "--json").json["confirmed"]
    worker.reaches(activity="idle", last_message="Heard.")
    assert not worker.ctl("stop", "--json").json["sigkilled_pgids"]

    (worker.worktree / "reached.json").unlink()
    script.add(Shell(COMMAND), Say("Again."))
    worker.spawn("--resume", provider=None)
    assert worker.reaches(activity="idle", last_message="Again.").sandbox == "bubblewrap"
    assert "One more thing." in script.requests[-1].text
    assert tried.reached_from(worker.worktree) == allowed

    worker.ctl("cleanup", "--force-with-reason", "tested", cwd=worker.project)
    assert not (private.parent / "tmp").exists()
    assert "Heard." in worker.ctl("transcript").stdout
    assert worker.client.usage(worker.session).workers[0].tokens.output >= len(script.requests)


def test_the_own_login_works_and_is_renewed_only_outside(node, model, hire, backend):
    worker = hire(backend)
    with LoginServer(node.home) as accounts:
        node.set_env(ANTHROPIC_BASE_URL=model.url, **accounts.environment)
        node.write(
            ".codex/config.toml",
            f'model_provider = "own"\nchatgpt_base_url = "{accounts.url}"\n'
            "[analytics]\nenabled = false\n"
            f'[model_providers.own]\nname = "own"\nbase_url = "{model.url}/v1"\n'
            "requires_openai_auth = true\n",
        )
        login = accounts.log_in(node, backend, seconds=-60)
        spent = [accounts.refresh_token]

        def answer(request):
            return Say("Went on.") if request.key == accounts.access_token else Refuse(401)

        script = model.script("work", Say("Begun."), answer, answer, answer)
        worker.spawn("--prompt", "work", "--sandbox", provider=None)
        worker.reaches(activity="idle", last_message="Begun.")
        assert script.requests[0].key == accounts.access_token

        accounts.log_in(node, backend, seconds=60)
        spent.append(accounts.refresh_token)
        (copy,) = node.home.glob(f".local/state/orca/sandboxes/*/home/*/{login.name}")
        wait_until(lambda: accounts.refresh_token not in spent, "the login to be renewed")
        wait_until(lambda: accounts.access_token in copy.read_text(), "it to be copied in")
        worker.ctl("send", "Go on.")

        worker.reaches(activity="idle", last_message="Went on.")
        assert accounts.presented == spent
        assert accounts.refresh_token in login.read_text()
        assert "refresh-token" not in copy.read_text()
