"""The real OpenCode and Gemini CLI. They are slow to start, so each test does much."""

import json

import pytest

from controller import OrcaError
from node_agent.protocol.backends import SPECS
from tests.agents.test_answers import next_question
from tests.support import agent_workers
from tests.support.agent_workers import NODE_KEY, committing
from tests.support.model_server import Call, Refuse, Say, Shell

pytestmark = pytest.mark.timeout(600)

MESSAGE = "/exit is no command,\n\ttabs stay, 日本語 too\n" + "and a line\n" * 40 + "ask @somebody"
CHECK = "printf '%s' \"a.b (c)\" > checked"
# By a command, since OpenCode would download a grammar to show a JSON file that it writes.
REPORT = """echo '{"status": "done"}' > .orca-worker/STATUS.json"""
USERS_SETTINGS = {
    "opencode": {
        ".config/opencode/opencode.json": {
            "$schema": "https://opencode.ai/config.json",
            "permission": {"bash": {"git rm *": "deny"}},
        },
        ".config/opencode/tui.json": {"keybinds": {"editor_open": "none"}},
        ".local/share/opencode/auth.json": {"anthropic": {"type": "api", "key": "own-login"}},
    },
    "gemini": {
        ".gemini/settings.json": agent_workers.OFFLINE_GEMINI
        | {
            "general": {"preferredEditor": "vim", "enableAutoUpdateNotification": False},
            "security": {"auth": {"selectedType": "vertex-ai"}},
        },
        ".gemini/keybindings.json": [{"command": "-input.openExternalEditor", "key": "ctrl+g"}],
        ".gemini/policies/mine.toml": '[[rule]]\ntoolName = "run_shell_command"\n'
        'commandPrefix = "git rm"\ndecision = "deny"\npriority = 1\n',
    },
}


@pytest.fixture(params=["opencode", "gemini"])
def backend(request):
    return request.param


def asking(backend, *texts, several=False):
    options = [{"label": label, "description": "a colour"} for label in ("Red", "Blue", "Green")]
    own = {"multiple": several} if backend == "opencode" else {"multiSelect": several}
    questions = [
        {"question": text, "header": f"Q{at}", "type": "choice", "options": options, **own}
        for at, text in enumerate(texts)
    ]
    return Call("question" if backend == "opencode" else "ask_user", {"questions": questions})


def rate_limit(backend):
    if backend == "opencode":
        return Refuse(429, "Slow down; try again in 2s.", headers={"Retry-After": 3600})
    return Refuse(429, "Quota exceeded, limit: 0")


def write_users_settings(node, backend):
    """Return each file with its content."""
    written = (
        node.write(path, content if isinstance(content, str) else json.dumps(content))
        for path, content in USERS_SETTINGS[backend].items()
    )
    return {path: path.read_bytes() for path in written}


def test_a_worker_from_its_first_dialog_to_its_resume(node, client, model, hire, backend):
    worker = hire(backend)
    settings = write_users_settings(node, backend)
    model.tokens = (100, 20, 0, 7)
    script = model.script(
        "the task",
        *committing(backend, "one.txt"),
        Shell("git rm one.txt"),
        Shell(CHECK),
        Shell("touch allowed"),
        asking(backend, "Which first?", "Which second?"),
        asking(backend, "Which ones?", several=True),
        Shell("touch declined"),
        Say("Shall I go on?"),
    )
    asked = None

    def answer(question, text):
        nonlocal asked
        status = next_question(worker, asked)
        asked = status.question_id
        assert question in status.question
        reply = worker.ctl("answer", text, "--json").json
        assert reply["confirmed"], worker.screen()
        return reply["chosen"]

    # Neither the model nor a command on the allow list needs anything of the user.
    allowed = ["--allow-cmd", CHECK, "--allow-cmd", REPORT]
    worker.spawn("--prompt", "the task", "--model", "some-model", *allowed)
    if backend == "gemini":
        trust = worker.reaches(question="Do you trust the files in this folder?").question
        assert answer(trust, "yes")[0].startswith("Trust folder")
    worker.reaches(task_delivered=True)
    assert "touch allowed" in next_question(worker, asked).question
    tree = worker.worktree
    assert (tree / "checked").read_text() == "a.b (c)"
    assert (tree / "one.txt").exists(), "the user's own rule beats ours"

    # Dialogs.
    with pytest.raises(OrcaError, match="waiting for an answer"):
        client.send("fix", "not into a dialog")
    assert answer("touch allowed", "yes") == ["Allow once"]
    assert answer("Which first?", "2") == ["Blue"]
    answer("Which second?", "my own words")
    assert answer("Which ones?", "1,3") == ["Red", "Green"]
    answer("touch declined", "Do not touch that.")
    assert worker.reaches(activity="idle", question="Shall I go on?")
    last = script.requests[-1]
    results = "\n".join(result for request in script.requests for result in request.tool_results)
    assert all(words in results for words in ("Blue", "my own words", "Red, Green"))
    assert "Do not touch that." in last.text
    assert (last.model, last.key) == ("some-model", NODE_KEY)
    assert (tree / "allowed").exists() and not (tree / "declined").exists()

    # A message arrives whole, and the node gets its turn past a rate limit.
    script.add(rate_limit(backend), Shell("git log"), Say("Back at work."))
    assert client.send("fix", MESSAGE).confirmed
    assert worker.reaches(activity="rate_limited").retry_at
    worker.reaches(activity="idle", last_message="Back at work.")
    assert f"Message: {MESSAGE}" in script.requests[-1].text

    # A refused key is reported, and not shown.
    script.add(Refuse(401, f"{NODE_KEY} is no good"))
    assert client.send("fix", "Once more.").confirmed
    assert "[hidden] is no good" in worker.reaches(activity="auth_failed").agent_error

    # A resumed worker has its conversation.
    worker.ctl("stop")
    script.add(Shell(REPORT), Say("Finished."))
    worker.spawn("--resume", "--prompt", "Now finish.")
    worker.reaches(activity="idle", last_message="Finished.")
    assert "my own words" in "".join(script.requests[-1].tool_results)
    worker.ctl("wait")

    # The transcript has each step once, through both runs, and outlives the job.
    worker.ctl("stop")
    entries = worker.ctl("transcript", "--json").json["entries"]
    steps = [(entry["kind"], entry["text"]) for entry in entries]
    assert steps[0][0] == "user" and "the task" in steps[0][1]
    assert steps.count(("tool_call", "touch allowed")) == 1
    assert steps.count(("agent", "Shall I go on?")) == steps.count(("user", "Once more.")) == 1
    assert steps[-1] == ("agent", "Finished.")
    (used,) = worker.ctl("usage", "--json").json["workers"]
    replies = len(script.requests) - 2
    assert (used["models"], used["tokens"]["input"]) == (["some-model"], 100 * replies)
    assert (used["tokens"]["cache_read"], used["tokens"]["output"]) == (20 * replies, 7 * replies)

    assert node.git(tree, "status", "--porcelain").split() == ["??", "allowed", "??", "checked"]
    assert {path: path.read_bytes() for path in settings} == settings
    assert model.refused == []


def log_in(node, model, backend):
    """Give the node a login of its own for the scripted model."""
    if backend == "gemini":
        node.write(
            ".gemini/.env", f"GEMINI_API_KEY=own-login\nGOOGLE_GEMINI_BASE_URL={model.url}\n"
        )
        chosen = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        node.write(".gemini/settings.json", json.dumps(agent_workers.OFFLINE_GEMINI | chosen))
        return
    config = {
        "model": "anthropic/claude-sonnet-4-5",
        "provider": {"anthropic": {"options": {"baseURL": f"{model.url}/v1"}}},
    }
    logins = {
        "anthropic": {"type": "api", "key": "own-login"},
        "other": {"type": "oauth", "refresh": "works-once", "access": "a", "expires": 0},
    }
    node.write(".config/opencode/opencode.json", json.dumps(config))
    node.write(".local/share/opencode/auth.json", json.dumps(logins))


@pytest.mark.usefixtures("bubblewrap")
def test_in_a_sandbox_it_uses_the_nodes_login_and_asks_nothing(pm, node, model, hire, backend):
    worker = hire(backend)
    log_in(node, model, backend)
    pm.ctl("run", "-n", node.name, "--", "true")  # This installs the build.
    findings = pm.ctl("doctor", "-n", node.name, "--json", code=None).stdout
    assert f"logged in; providers: {agent_workers.PROVIDER}" in findings
    own_files = [node.home / path[2:] for path in SPECS[backend].writable_paths]
    before = {path for directory in own_files for path in directory.rglob("*")}
    escape = f"touch '{node.home}/escaped'; cat ~/.local/share/opencode/auth.json"
    script = model.script("the task", Shell(escape), *committing(backend, "one.txt"), Say("Done."))

    worker.spawn("--prompt", "the task", "--sandbox", provider=None)

    worker.reaches(activity="idle", last_message="Done.", commits_ahead=1)
    last = script.requests[-1]
    assert last.key == "own-login" and "works-once" not in last.tool_results[0]
    assert not (node.home / "escaped").exists()
    worker.ctl("stop")
    assert "git add one.txt" in worker.ctl("transcript").stdout
    assert {path for directory in own_files for path in directory.rglob("*")} == before
    assert model.refused == []
