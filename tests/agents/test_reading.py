"""Reading the real agents' own records: the transcript, the usage and the current step."""

import json
import time

import msgspec
import pytest

from node_agent.protocol.review import Tokens
from tests.support.agent_workers import NODE_KEY, PROVIDER
from tests.support.model_server import Call, Say, Shell
from tests.support.waiting import wait_until

LONG_ANSWER = "".join(f"Finding {n}: é 中文.\n" for n in range(600)) + "That is all."
WAITING = "while [ ! -e go ]; do sleep 0.1; done; cat key"
OWN_SECRET = "a-password-from-the-pm"


def waiting(backend):
    if backend == "claude-code":
        return Shell(WAITING)
    return Call("exec_command", {"cmd": WAITING, "login": False, "yield_time_ms": 30_000})


def served(model, backend):
    """The tokens in all of the model's answers. Codex does not count its request for a title."""
    counted = [r for r in model.requests if backend == "claude-code" or not r.is_aside]
    return Tokens(*(len(counted) * count for count in model.tokens))


def test_a_worker_is_read_while_it_works_after_it_ends_and_after_a_resume(
    node, model, hire, backend
):
    worker = hire(backend)
    model.tokens = (1100, 700, 30, 50)
    reset = int(time.time()) + 3600
    model.headers = {
        "x-codex-primary-used-percent": 42,
        "x-codex-primary-window-minutes": 300,
        "x-codex-primary-reset-at": reset,
        "anthropic-ratelimit-unified-status": "allowed",
        "anthropic-ratelimit-unified-5h-utilization": 0.42,
        "anthropic-ratelimit-unified-5h-reset": reset,
    }
    # Claude Code reports quota windows only under a subscription's token.
    provider = node.config_dir / f"{PROVIDER}.settings.json"
    node.write(provider, provider.read_text().replace("ANTHROPIC_AUTH", "CLAUDE_CODE_OAUTH"))
    own_status_line = {"type": "command", "command": "cat > ~/seen-by-own-status-line"}
    node.write(".claude/settings.json", json.dumps({"statusLine": own_status_line}))
    script = model.script("the task", waiting(backend), Say(LONG_ANSWER))
    flags = ("--trust-worktree", "--remote-env", f"DB_PASSWORD={OWN_SECRET}")
    worker.spawn("--prompt", "the task", *flags)

    wait_until(lambda: WAITING in (worker.status().current_step or ""), "the command", 60)
    assert "sleep 0.1" in worker.ctl("status").stdout
    (worker.worktree / "key").write_text(f"\x1b]0;title\x07{NODE_KEY} {OWN_SECRET}\n")
    (worker.worktree / "go").touch()
    assert worker.reaches(activity="idle").current_step is None
    wait_until(lambda: worker.ctl("transcript", "--last", code=None).stdout, "the final message")
    assert worker.ctl("transcript", "--last").stdout == f"{LONG_ANSWER}\n"

    def live_usage():
        (used,) = worker.client.usage().workers
        return used.quota_windows and used.tokens.output >= 100 and used

    live = wait_until(live_usage, "the quota window")
    assert msgspec.structs.astuple(live.quota_windows[0]) == (300, pytest.approx(42), reset)
    assert live.tokens == Tokens(2200, 1400, 60, 100)
    assert "42% of 5h" in worker.ctl("usage").stdout
    if backend == "claude-code":
        assert live.cost_usd > 0
        assert "total_cost_usd" in (node.home / "seen-by-own-status-line").read_text()

    worker.ctl("stop")
    for command in ("transcript", "diff"):
        shown = worker.ctl(command).stdout
        assert "[hidden] [hidden]" in shown
        assert not any(secret in shown for secret in (NODE_KEY, OWN_SECRET, "\x1b"))
    assert worker.client.usage("fix").tokens == served(model, backend)

    script.add(Say("Back again."))
    worker.spawn("--resume", "--prompt", "One more thing.", "--trust-worktree")
    worker.reaches(last_message="Back again.", activity="idle")
    worker.ctl("stop")
    entries = worker.ctl("transcript", "--json").json["entries"]
    kinds = ["user", "tool_call", "tool_result", "agent", "user", "agent"]
    assert [entry["kind"] for entry in entries] == kinds
    assert [entries[at]["text"] for at in (1, 3, 5)] == [WAITING, LONG_ANSWER, "Back again."]
    assert OWN_SECRET not in json.dumps(entries)
    total = worker.ctl("usage", "--json").json
    assert Tokens(**total["tokens"]) == served(model, backend)
    assert (total["cost_usd"] or 0) > (live.cost_usd or 0) or backend == "codex"
