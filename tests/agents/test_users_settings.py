"""The real agents, with settings and versions that users have. We claim only what happened."""

import hashlib
import json

from tests.support import agent_programs
from tests.support.agent_workers import needing_approval, reporting
from tests.support.model_server import Refuse, Say
from tests.support.waiting import wait_until

CENSOR = 'if grep -q forbidden; then echo "Not on my watch" >&2; exit 2; fi'
# The first time that the agent wants to stop, it is sent back to work.
ONCE_MORE = '[ -e ~/sent-back ] || { touch ~/sent-back; echo "Keep going" >&2; exit 2; }'


def add_hooks(node, backend, **commands):
    """Give the user these hooks, trusted where the agent asks for that."""
    hooks = {e: [{"hooks": [{"type": "command", "command": c}]}] for e, c in commands.items()}
    if backend == "claude-code":
        node.write(".claude/settings.json", json.dumps({"hooks": hooks, "editorMode": "vim"}))
        return
    path = node.write(".codex/hooks.json", json.dumps({"hooks": hooks}))
    for event, command in commands.items():
        name = {"UserPromptSubmit": "user_prompt_submit", "Stop": "stop"}[event]
        handler = {"type": "command", "command": command, "timeout": 600, "async": False}
        identity = {"event_name": name, "hooks": [handler]}
        text = json.dumps(identity, sort_keys=True, separators=(",", ":"))
        trusted = f'trusted_hash = "sha256:{hashlib.sha256(text.encode()).hexdigest()}"'
        configure_codex(node, f'[hooks.state."{path}:{name}:0:0"]\n{trusted}')


def configure_codex(node, text):
    node.write(".codex/config.toml", f"{text}\n", append=True)


def test_with_hooks_off_a_worker_is_followed_all_the_same(node, model, hire, backend):
    worker = hire(backend)
    own_hook = [{"hooks": [{"type": "command", "command": "touch ~/own-hook-ran"}]}]
    settings = {"disableAllHooks": True, "hooks": {"UserPromptSubmit": own_hook}}
    node.write(".claude/settings.json", json.dumps(settings))
    configure_codex(node, "[features]\nhooks = false\n[tui]\nterminal_title = []")
    script = model.script("the task", Say("Tabs or spaces?"))

    assert worker.spawn("--prompt", "the task", "--trust-worktree", "--json").json["agent"][
        "task_delivered"
    ]
    assert "Tabs or spaces?" in worker.ctl("wait", code=2).stdout

    script.add(needing_approval(backend, "python3 -V"), reporting(backend, "done"), Say("Done."))
    assert worker.client.send("fix", "Spaces.", confirm_seconds=60).confirmed
    worker.reaches(activity="needs_input")
    assert worker.client.send_keys("fix", ["Enter"]).answered
    worker.reaches(activity="idle", reported="done", last_message="Done.", holds_slot=False)

    script.add(Refuse(429, "Try again in 2 hours", fields={"type": "usage_limit_reached"}))
    worker.client.send("fix", "More.")
    worker.reaches(activity="rate_limited")
    assert not (node.home / "own-hook-ran").exists()


def test_the_users_hooks_may_block_a_message_or_prolong_a_turn(node, model, hire, backend):
    worker = hire(backend)
    add_hooks(node, backend, UserPromptSubmit=CENSOR, Stop=ONCE_MORE)
    configure_codex(node, "[tui]\nvim_mode_default = true")
    script = model.script("the task", Say("Enough?"), reporting(backend, "done"), Say("Done."))

    spawned = worker.spawn("--prompt", "the forbidden task", "--trust-worktree")
    assert "blocked the task" in spawned.stderr
    assert not worker.status().task_delivered
    assert "blocked the task" in worker.ctl("wait", code=2).stdout

    assert worker.client.send("fix", "Then do the task.", confirm_seconds=60).confirmed
    worker.ctl("wait")
    assert worker.status().last_message == "Done."

    assert "blocked the message" in worker.ctl("send", "A forbidden thing.", code=1).stderr
    assert worker.status().reported == "done"
    assert not any("forbidden" in request.text for request in script.requests)


def test_keys_that_the_user_has_rebound(node, model, hire, backend):
    worker = hire(backend)
    rebound = {"enter": "chat:newline", "ctrl+g": "chat:stash", "ctrl+x ctrl+y": "chat:submit"}
    bindings = {"bindings": [{"context": "Chat", "bindings": rebound}]}
    path = node.write(".claude/keybindings.json", json.dumps(bindings))
    configure_codex(node, '[tui.keymap.global]\nopen_external_editor = "f10"')
    configure_codex(node, '[tui.keymap.composer]\nsubmit = "f9"')
    script = model.script("the task", Say("One."), Say("Two."))
    worker.spawn("--prompt", "the task", "--trust-worktree")
    worker.reaches(activity="idle", last_message="One.")

    assert worker.client.send("fix", "And another.", confirm_seconds=30).confirmed
    assert script.wait_until_played().prompts[-1].strip() == "And another."

    if backend == "claude-code":
        del rebound["ctrl+x ctrl+y"]
        path.write_text(json.dumps(bindings))
        assert "no key for chat:submit" in worker.ctl("send", "In vain.", code=1).stderr


def test_a_codex_without_the_no_daemon_flag(node, model, hire):
    worker = hire("codex")
    node.add_program("codex", agent_programs.oldest_codex())
    configure_codex(node, "[tui]\nvim_mode_default = true")
    script = model.script("the task", needing_approval("codex", "python3 -V"), Say("One."))
    worker.spawn("--prompt", "the task", "--trust-worktree")
    worker.reaches(activity="needs_input", task_delivered=True)
    assert worker.client.send_keys("fix", ["Enter"]).answered
    worker.reaches(activity="idle", last_message="One.")

    script.add(Say("Two."))
    assert worker.client.send("fix", "And see @READ", confirm_seconds=30).confirmed
    worker.reaches(activity="idle", last_message="Two.")


def test_qoder_has_no_task_while_it_asks_for_trust(node, hire):
    worker = hire("qoderwork-cn")
    node.add_program("node", agent_programs.node_directory() / "node")
    node.add_program("qoderclicn", agent_programs.qoder())
    quiet = {"general": {"enableAutoUpdate": False}, "privacy": {"usageStatisticsEnabled": False}}
    node.write(".qoder-cn/settings.json", json.dumps(quiet))

    assert "not yet delivered" in worker.spawn("--prompt", "the task").stderr
    trust = "Do you trust the files in this folder?"
    worker.reaches(activity="needs_input", task_delivered=False, question=trust)
    # It ignores keys for a moment after it has drawn the dialog.
    wait_until(lambda: worker.client.send_keys("fix", ["1"]).answered)
    assert "Sign in" in worker.ctl("wait", "--timeout", "60", code=2).stdout
