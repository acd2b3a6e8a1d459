"""Turns that end on an error."""

import json
import threading
import time
from datetime import datetime, timezone

import pytest

from node_agent.workers.agents import failures, rate_limits, reset_times
from tests.support.agent_workers import NODE_KEY, PROVIDER
from tests.support.model_server import Refuse, Say
from tests.support.waiting import wait_until

NOW = datetime(2026, 12, 30, 22, 0, tzinfo=timezone.utc).timestamp()
UNPAID = {
    "claude-code": Refuse(429, "Insufficient balance"),
    "codex": Refuse(429, fields={"type": "insufficient_quota"}),
}


def test_a_429_heals_on_the_node_and_other_refusals_are_only_reported(node, model, hire, backend):
    worker = hire(backend)
    provider_file = node.config_dir / f"{PROVIDER}.settings.json"
    provider_file.write_text(provider_file.read_text().replace("AUTH_TOKEN", "API_KEY"))
    healed = threading.Event()
    script = model.script("the task", Refuse(429, until=healed), Say("Recovered."))
    worker.spawn("--prompt", "the task", "--trust-worktree")

    stalled = worker.reaches(activity="rate_limited")
    assert "429" in stalled.agent_error
    assert stalled.retry_at > stalled.activity_since
    refused = hire("custom", "other").spawn("--command", "true", code=4)
    assert "rate-limited" in refused.stderr

    worker.client.close()
    node.stop_sshd()
    asked_before = script.requests[-1].text.count(rate_limits.CONTINUE)
    healed.set()
    last = script.wait_until_played(timeout=240)
    assert time.time() >= stalled.retry_at
    assert last.text.count(rate_limits.CONTINUE) == asked_before + 1
    assert last.key == NODE_KEY
    node.start_sshd()
    worker.reaches(activity="idle", last_message="Recovered.", retry_at=None)

    script.add(UNPAID[backend])
    worker.client.send("fix", "Go on.")
    unpaid = worker.reaches(activity="auth_failed", retry_at=None)
    script.add(Refuse(401, f"Wrong key {NODE_KEY}", until=threading.Event()))
    worker.client.send("fix", "And again.")
    wait_until(lambda: worker.status().agent_error not in (None, unpaid.agent_error), "the 401")
    logged_out = worker.reaches(activity="auth_failed", retry_at=None)
    assert "401" in logged_out.agent_error
    assert NODE_KEY not in repr(logged_out)


def test_a_subscriptions_limit_is_waited_out(node, model, hire):
    worker = hire("claude-code")
    node.write(".claude.json", json.dumps({"hasCompletedOnboarding": True}))
    node.set_env(ANTHROPIC_BASE_URL=model.url, CLAUDE_CODE_OAUTH_TOKEN="sk-own-login")
    reset = int(time.time()) + 7200
    limit = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    script = model.script("the task", Refuse(429, headers=headers), Say("Recovered."))
    worker.spawn("--prompt", "the task", "--trust-worktree", provider=None)

    assert reset <= worker.reaches(activity="rate_limited").retry_at <= reset + 65
    assert script.requests[0].key == "sk-own-login"
    # Two hours pass.
    (state_file,) = node.home.glob(".local/state/orca/hosts/*/jobs/*/agent.json")
    later = state_file.with_suffix(".later")
    later.write_text(json.dumps(json.loads(state_file.read_text()) | {"retry_at": time.time()}))
    later.replace(state_file)
    worker.reaches(activity="idle", last_message="Recovered.")


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        ("Rate limit reached. Please try again in 1m30.5s.", 90.5),
        ("try again in 250ms", 0.25),
        ("Try again in 2 days 3 hours 1 minute.", 2 * 86400 + 3 * 3600 + 60),
        ("Retry after 20 seconds", 20),
        ("You've hit your limit · resets 11pm (UTC)", 3659),
        ("You've hit your limit · resets 12:30am (UTC)", 9059),
        ("resets 8am (Asia/Tokyo)", 3659),
        ("resets 9:59pm (UTC)", -1),
        ("resets Jan 1, 10pm (UTC)", 2 * 86400 + 59),
        ("Your limit will reset at 2026-12-31T07:00:00+08:00", 3600),
        ("Your limit will reset at 2026-12-31 07:00:00", None),
        ("resets 8am (Nowhere/Land)", None),
        ("resets Feb 31, 8am (UTC)", None),
        ("try again in 400 days", None),
        ("Try again later.", None),
    ],
)
def test_reset_times(message, seconds):
    assert reset_times.find(message, NOW) == (None if seconds is None else NOW + seconds)


def test_codex_gives_reset_times_in_the_nodes_zone():
    found = reset_times.find("Try again at Jan 2nd, 2027 3:05 PM.", NOW)
    assert found == datetime(2027, 1, 2, 15, 5, 59).timestamp()


def test_backoff_grows_to_a_cap_with_jitter():
    waits = {n: [failures.retry_time(n, None, 0) for _ in range(50)] for n in (0, 2, 1000)}
    assert 7.5 <= min(waits[0]) < max(waits[0]) <= 15
    assert 30 <= min(waits[2]) < max(waits[2]) <= 60
    assert 450 <= min(waits[1000]) < max(waits[1000]) <= 900
    assert failures.retry_time(0, 1, 0) == 3
    assert failures.retry_time(2, 1, 0) >= 30


def test_workers_of_one_provider_take_turns(pm, monkeypatch):
    with pm.in_process():
        monkeypatch.setattr(time, "time", lambda: NOW)
        assert [rate_limits.take_turn(name) for name in "aab"] == [True, False, True]
        monkeypatch.setattr(time, "time", lambda: NOW + 6)
        assert [rate_limits.take_turn(name) for name in "aa"] == [True, False]
