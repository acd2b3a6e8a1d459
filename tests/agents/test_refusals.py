"""What is refused before anything is started or typed."""

import json
import stat

import pytest

from node_agent.protocol.agents import MAX_TEXT_BYTES, check_message
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.context import Context
from node_agent.workers.agents import secrets, start
from node_agent.workers.agents.backends import claude_files
from node_agent.workers.agents.plan import Workspace

WORKSPACE = Workspace(
    worktree="/w", main_checkout="/m", git_common_dir="/m/.git", branch="b", base_branch="main"
)


@pytest.fixture
def machine(pm):
    for program in ("claude", "codex"):
        pm.add_program(program, "exit 0")
    with pm.in_process():
        yield pm


def check(backend="claude-code", task="a task", shell_init=None, **choices):
    context = Context(NodeSettings(shell_init=shell_init), peer=None)
    start.check(SpawnOptions(branch="b", backend=backend, **choices), task, context)


def refusal(*arguments, **choices):
    with pytest.raises(OrcaError) as caught:
        check(*arguments, **choices)
    return caught.value


@pytest.mark.parametrize(
    ("choices", "said"),
    [
        ({"remote_env": {"ANTHROPIC_BASE_URL": "sk-x"}}, "may not set ANTHROPIC_BASE_URL"),
        ({"remote_env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}, "may not set"),
        ({"remote_env": {"WORKER_SESSION_CONTEXT": "/"}}, "which the node sets"),
        ({"command": "env OPENAI_API_KEY=sk-x claude"}, "may not set OPENAI_API_KEY"),
        ({"command": "claude -p"}, "holds -p"),
        ({"command": "sh -c 'claude --settings=mine.json'"}, "not an absolute path"),
        ({"backend": "codex", "command": "codex exec"}, "holds exec"),
        ({"backend": "codex", "command": "codex -m a", "model": "b"}, "holds -m"),
        ({"backend": "custom"}, "none was given"),
        ({"backend": "zcode", "model": "m"}, "cannot be passed"),
        ({"api_provider": "../elsewhere"}, "not a provider's name"),
        ({"model": "a\0b"}, "NUL"),
        ({"command": "claude " + "x" * 70_000}, "longer than 64 KiB"),
        ({"task": "x" * (MAX_TEXT_BYTES + 1)}, "longer than 8 MiB"),
    ],
)
def test_bad_choices(machine, choices, said):
    error = refusal(**choices)
    assert (error.exit_code, said in error.message) == (64, True)
    assert "sk-x" not in error.message + error.hint


@pytest.mark.parametrize(
    ("backend", "content", "said"),
    [
        ("claude-code", '{"env": {"ANTHROPIC_AUTH_TOKEN": "sk-x",}}', "line 1"),
        ("claude-code", '{"ANTHROPIC_AUTH_TOKEN": "sk-x"}', "env"),
        ("claude-code", '{"env": {"ANTHROPIC_AUTH_TOKEN": ["sk-x"]}}', "env.ANTHROPIC_AUTH_TOKEN"),
        ("claude-code", '{"env": {"A B": "sk-x"}}', "env.A B"),
        ("claude-code", '{"env": {"OPENAI_API_KEY": "sk-x"}}', "no key for Claude Code"),
        ("codex", '{"env": {"ANTHROPIC_AUTH_TOKEN": "sk-x"}}', "no key for Codex"),
        ("codex", '{"env": {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "//a:sk-x@b"}}', "`ps`"),
    ],
)
def test_bad_provider_files(machine, backend, content, said):
    path = machine.write(machine.config_dir / "glm.settings.json", content)
    error = refusal(backend, api_provider="glm")
    assert (error.code, str(path) in error.message, said in error.message) == ("BAD_CONFIG", 1, 1)
    assert "sk-x" not in error.message + error.hint


def test_a_provider_file_as_people_save_it(machine):
    text = (
        '\ufeff{"_note": 1,\r\n"env": {"_c": "", "ANTHROPIC_AUTH_TOKEN": "k\\n", "N": 3}, "x": 1}'
    )
    machine.write(machine.config_dir / "glm.settings.json", text)
    check(api_provider="glm")
    loaded = secrets.load_provider("glm", NodeSettings())
    assert loaded.env == {"ANTHROPIC_AUTH_TOKEN": "k", "N": "3"}
    missing = refusal(api_provider="gml")
    assert (missing.exit_code, missing.message.endswith("providers: glm")) == (3, True)


def test_a_missing_program_is_refused_unless_shell_init_finds_it(machine):
    elsewhere = machine.home / "elsewhere"
    elsewhere.mkdir()
    (machine.home / "bin/claude").rename(elsewhere / "claude")
    assert refusal(command="~/bin/claude").code == "REMOTE_NODE_CLAUDE_MISSING"
    assert refusal("zcode").code == "REMOTE_NODE_BACKEND_MISSING"
    check(shell_init='PATH="$HOME/elsewhere:$PATH"')
    check(command="~/elsewhere/claude")


def test_trust_keeps_everything_else(machine):
    before = {"_x": None, "cut": "é\ud83d", "projects": {"/m": {"allowedTools": [1]}, "/o": {}}}
    real = machine.write("dotfiles/claude.json", json.dumps(before))
    real.chmod(0o640)
    (machine.home / ".claude.json").symlink_to(real)
    claude_files.trust({}, WORKSPACE, needs_no_login=False)
    before["projects"]["/m"]["hasTrustDialogAccepted"] = True
    assert json.loads(real.read_text()) == before
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert [path.is_symlink() for path in machine.home.glob(".claude.json*")] == [True]


@pytest.mark.parametrize("content", ['{"projects": {', "", "[]", '{"projects": []}'])
def test_trust_never_replaces_what_it_cannot_parse(machine, content):
    path = machine.write(".claude.json", content)
    assert str(path) in refusal(trust_worktree=True).message
    with pytest.raises(OrcaError):
        claude_files.trust({}, WORKSPACE, needs_no_login=True)
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("text", "keys", "said"),
    [
        (" \n", [], "empty"),
        ("a\0", [], "NUL"),
        ("a", ["Enter"], "either"),
        ("", ["Esc"], "'Esc' is not a key"),
        ("", ["y"] * 101, "limit is 100"),
    ],
)
def test_bad_messages(text, keys, said):
    with pytest.raises(OrcaError, match=said):
        check_message(text, keys)
