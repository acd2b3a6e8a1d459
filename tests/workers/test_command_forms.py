"""The forms of `--command` that the older scripts generate, and what is still refused."""

import json

import pytest

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.system.process import harness
from node_agent.workers.agents import command_forms, identity
from node_agent.workers.agents.backends import claude_settings
from tests.support.waiting import wait_until

WRAPPER = "bash /skill/scripts/claude-provider-env.sh --settings /p.json --model m"
ADDED = ["--model=m", "--setting-sources=project,local"]


def read(line):
    forms = command_forms.of(SpawnOptions(branch="b", backend="claude-code", command=line))
    identity.check("claude-code", forms.plain)
    return identity.parse(forms.plain).argv[1:], forms.task_file, forms.provider_file


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (r"bash -lc claude\ -p\ \<\ /tmp/a\\\ b.md", (["-p"], "/tmp/a b.md", None)),
        ("""bash -lc 'claude -p "$(cat "/a b")" --verbose'""", (["-p", "--verbose"], "/a b", None)),
        (r'''env -u A sh -c "claude \"\$(cat /a)\""''', ([], "/a", None)),
        ("claude 'costs < /5'", (["costs < /5"], None, None)),
        (f"{WRAPPER} -- claude", (ADDED, None, "/p.json")),
        (
            f"A=1 {WRAPPER} --no-mcp -- claude --model x -p </t",
            ([ADDED[1], "--strict-mcp-config", "--model", "x", "-p"], "/t", "/p.json"),
        ),
    ],
)
def test_a_form_is_taken_out_and_the_rest_is_kept(line, expected):
    assert read(line) == expected


@pytest.mark.parametrize(
    "line",
    [
        "claude < relative",
        "claude < /a < /b",
        "claude 2< /a",
        "claude << /a",
        "claude < /$(codex)",
        "claude < /a; codex",
        "claude < /a\ncodex",
        "claude $(cat /a)",
        'claude "$(cat /a; codex)"',
        'claude "$(cat /a /b)"',
        'claude "x$(cat /a)"',
        'claude "$(cat /a)" "$(cat /b)"',
        f"{WRAPPER} -- codex",
        f"{WRAPPER} -- claude | tee log",
        f"{WRAPPER} --",
        f"{WRAPPER} --provider-registry /r.json -- claude",
        "bash /skill/other.sh -- claude",
    ],
)
def test_anything_more_is_still_refused(line):
    with pytest.raises(OrcaError) as raised:
        read(line)
    assert raised.value.code == "COMMAND_REFUSED"


def test_a_one_shot_run_gets_its_file_as_one_argument_and_no_messages(site, local_client):
    task = site.node.write("task.md", "it's $(a) task")
    site.node.add_program("codebuddy", 'printf "%s\\n" "$@" > "$HOME/got"; exec sleep 600')
    choices = {"backend": "codebuddy", "command": f"""bash -lc 'codebuddy -p "$(cat {task})"'"""}
    site.node.write(".bash_profile", 'PATH="$HOME/bin:$PATH"')
    assert (
        "a prompt was given too" in site.refused(local_client, "a", prompt="x", **choices).message
    )
    site.call(local_client, "a", **choices)
    got = site.node.home / "got"
    wait_until(lambda: got.exists() and got.read_text() == "-p\nit's $(a) task\n")
    with pytest.raises(OrcaError, match="one-shot"):
        local_client.send("a", "more")


@pytest.mark.parametrize(
    ("own", "model", "expected"),
    [
        ({}, None, ["glm", "glm"]),
        ({}, "big", ["big", "big"]),
        ({"ANTHROPIC_DEFAULT_HAIKU_MODEL": "air"}, None, ["air", "glm"]),
        ({"ANTHROPIC_DEFAULT_OPUS_MODEL": "big"}, "opus[1m]", ["big", "big"]),
        ({}, "opus", ["glm", "glm"]),
        ({"ANTHROPIC_BASE_URL": ""}, "claude-opus", [None, None]),
    ],
)
def test_a_provider_with_an_endpoint_is_completed(own, model, expected):
    env = {"ANTHROPIC_BASE_URL": "http://vendor.invalid", "ANTHROPIC_MODEL": "glm", **own}
    env = claude_settings.completed(env, model)
    assert [env.get(f"ANTHROPIC_DEFAULT_{name}_MODEL") for name in ("HAIKU", "OPUS")] == expected
    assert ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC" in env) == bool(expected[0])


def test_settings_that_cannot_be_used_are_refused_before_anything_is_made(site, local_client):
    site.node.add_program("claude", "exec sleep 600")
    for name in ("glm", "other"):
        keys = json.dumps({"env": {"ANTHROPIC_AUTH_TOKEN": f"sk-{name}"}})
        other = site.node.write(site.node.config_dir / f"{name}.settings.json", keys)
    for settings, said in [
        ("/absent.json", "does not exist"),
        ("mine.json", "not an absolute path"),
        (f"'{keys}'", "may not set ANTHROPIC_AUTH_TOKEN"),
        (other, "has other variables than"),
    ]:
        choices = {"backend": "claude-code", "command": f"claude --settings {settings}"}
        error = site.refused(local_client, "a", api_provider="glm", **choices)
        assert said in error.message
        assert "sk-" not in error.message + error.hint
    site.assert_workers(0)


@pytest.mark.parametrize("alias", ["qoder", "qoderwork", "qoderclicn"])
def test_qoder_is_known_by_each_of_its_names(alias):
    assert harness.canonical(alias) == "qoderwork-cn"
