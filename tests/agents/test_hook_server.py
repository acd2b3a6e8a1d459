"""Hooks reach the supervisor through a socket, and write none of the job's records themselves."""

import json
import subprocess
import sys
import threading

import pytest

from node_agent.jobs.registry import Job
from node_agent.system.store import locks
from node_agent.workers.agents import hook, hook_server, pending_message, state
from tests.support import outside

PROMPT = {"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "go"}


@pytest.fixture
def job(tmp_path):
    """Its path is longer than a socket's address may be."""
    return Job(str(tmp_path / ("long" * 40) / "job"))


@pytest.fixture
def run_hook(job):
    server = hook_server.HookServer(job)
    server.serve()

    def run(role, argument, data=""):
        boot = [sys.executable, outside.CHECKOUT / "node_agent/boot.py", "hook"]
        argv = [*boot, role, server.directory, argument]
        return subprocess.run(argv, input=data.encode(), env={}, capture_output=True).returncode

    return run


def test_an_event_is_recorded_before_its_hook_returns_and_bad_ones_change_nothing(
    job, run_hook, monkeypatch
):
    monkeypatch.setattr(hook_server, "MAX_REQUEST_BYTES", 1000)
    for bad in ("not JSON", "[]", json.dumps(PROMPT) + " " * 1000):
        run_hook("event", "7", bad)
    assert not job.has(state.FILE)

    run_hook("event", "7", json.dumps(PROMPT))
    assert (state.read(job).activity, state.read(job).agent_pid) == ("working", 7)


def test_the_editor_is_served_while_a_tool_is_held_back(job, run_hook, tmp_path):
    box = tmp_path / "box"
    assert run_hook("edit", box) == hook.NOT_OURS
    box.write_text("a person's longer draft")
    assert run_hook("edit", box) == hook.NOT_OURS

    tool = json.dumps(PROMPT | {"hook_event_name": "PreToolUse"})
    held = threading.Thread(target=run_hook, args=("event", "7", tool))
    with locks.locked(pending_message.typing_lock(job), 5):
        held.start()
        pending_message.offer(job, "é\tours")
        assert run_hook("edit", box) == 0
        assert (box.read_text(), pending_message.is_taken(job)) == ("é\tours", True)
        assert run_hook("edit", box) == 0  # The key was pressed twice.
        assert held.is_alive()
    held.join()
    assert box.read_text() == "é\tours"
    with open(job.path("agent-draft.txt")) as draft:
        assert draft.read() == "a person's longer draft"
