"""Backends that a node's config adds as JSON. tests/agents runs the manual's example."""

import json
from pathlib import Path

import pytest

from controller import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.system.config import added_backends, policy
from tests.support import release_0_1, repositories
from tests.support.machines import OPEN_POLICY
from tests.support.waiting import wait_until
from tests.support.workers import spawn_words

GOOD = {"programs": ["myagent"], "task_from": "argument", "key_variables": ["MY_PASS_PHRASE"]}
PROGRAM = """
echo "the key is $MY_PASS_PHRASE"
printf '%s\\n' "$@" > partial && mv partial arguments
exec cat > typed
"""


def settings_with(directory, backends):
    (directory / "orchestration-personal.json").write_text(json.dumps({"backends": backends}))
    return NodeSettings(name="gpu1", config_dir=str(directory))


@pytest.mark.parametrize(
    ("name", "entry", "said"),
    [
        ("My Agent", GOOD, "lower-case letters"),
        ("claude", GOOD, "built in"),
        ("terminal", GOOD, "built in"),
        ("bad", ["myagent"], "must be an object"),
        ("bad", {}, "programs must name its program"),
        ("bad", {"program": ["x"]}, "'program' is not a key of a backend; the nearest is programs"),
        ("bad", GOOD | {"driver": "codex"}, "'driver' is not a key"),
        ("bad", {"programs": "myagent"}, "programs: Expected `array`, got `str`"),
        ("bad", {"programs": ["myagent --yes"]}, "its options in arguments"),
        ("bad", {"programs": ["claude"]}, "is the backend claude-code"),
        ("bad", {"programs": ["python3"]}, "can start anything"),
        ("bad", GOOD | {"task_from": "pipe"}, "task_from: Invalid enum value 'pipe'"),
        ("bad", GOOD | {"dialog": "(y/n"}, "dialog is not a regular expression"),
        ("bad", GOOD | {"arguments": ["a\0"]}, "NUL"),
        ("bad", GOOD | {"arguments": ["\ud800"]}, "surrogates not allowed"),
        ("bad", GOOD | {"login": {"check": []}}, "missing required field `command`"),
        ("bad", GOOD | {"key_variables": ["P*"]}, "PATH cannot be a key"),
        ("bad", GOOD | {"state_variable": "X"}, "there is none"),
        ("bad", GOOD | {"writable_paths": ["~/../x"]}, "must be a plain path under ~/"),
        ("bad", GOOD | {"login_paths": ["~/.ssh/id"]}, "is not inside one of writable_paths"),
    ],
)
def test_a_wrong_entry_is_explained_and_spoils_no_other(tmp_path, name, entry, said):
    good = GOOD | {"_comment": "mine", "model_option": None}
    settings = settings_with(tmp_path, {name: entry, "good": good, "off": None, "_note": 1})

    added, (error,) = added_backends.read(settings)

    assert (list(added), added["good"].model_option) == (["good"], None)
    assert f"orchestration-personal.json: backends.{name}: " in error.message
    assert said in error.message


def test_a_wrong_section_leaves_the_built_in_backends(tmp_path):
    settings = settings_with(tmp_path, [GOOD])
    assert added_backends.spec_of("codex", settings) is added_backends.all_specs(settings)["codex"]
    with pytest.raises(OrcaError, match="backends must be an object"):
        added_backends.spec_of("mine", settings)


def test_the_built_in_policy_gives_it_only_to_those_who_may_spawn_everything(tmp_path):
    rules = policy.Rules(str(tmp_path), "gpu1")
    rules.check(["claude-code", "terminal"], "mine")
    for host in ("script", "codebuddy", "zcode"):
        with pytest.raises(OrcaError, match="not mine"):
            rules.check(["codex", host], "mine")


def test_only_the_node_knows_it_and_both_policies_decide(sandbox, pm, node, project):
    other = sandbox.add_node("gpu2")
    for machine in (node, other):
        repositories.clone(pm, project, machine)
    node.add_program("myagent", PROGRAM)
    config = node.config_dir / "orchestration-personal.json"
    node.write(config, json.dumps({"backends": {"mine": GOOD, "bad": {"programs": 1}}}))
    for name, variable in (("team", "MY_PASS_PHRASE"), ("keyless", "OTHER")):
        key = {"env": {variable: "open-sesame"}}
        node.write(node.config_dir / f"{name}.settings.json", json.dumps(key)).chmod(0o600)

    def refusal(backend, *flags, command=None):
        words = spawn_words(node, "no", "--json", *flags, backend=backend, command=command)
        error = pm.ctl(*words, cwd=project, code=None).json["error"]
        return f"{error['message']} {error['hint']}"

    def allow(machine):
        listed = [*OPEN_POLICY["hosts"]["terminal"], "mine", "bad", "absent"]
        hosts = dict.fromkeys(OPEN_POLICY["hosts"], listed)
        machine.write(machine.policy_file, json.dumps(OPEN_POLICY | {"hosts": hosts}))

    assert f'list it under "hosts" in {pm.policy_file}' in refusal("mine")
    allow(pm)
    assert "the policy of gpu1 lets" in refusal("mine")
    allow(node)
    assert "there is no backend 'absent' on gpu1" in refusal("absent")
    assert "backends.bad: programs: Expected `array`" in refusal("bad")
    assert "the command starts mine, so it is not" in refusal("custom", command="cd .; myagent")
    assert "and mine is 'myagent'" in refusal("mine", command="sleep 1")
    assert "may not set MY_PASS_PHRASE" in refusal("mine", "--remote-env", "MY_PASS_PHRASE=x")
    assert "has no key for mine" in refusal("mine", "--api-provider", "keyless")
    assert "backends.bad" in pm.ctl("doctor", "-n", node.name, "--json", code=None).stdout

    placed = ["spawn", "fix", "x", "-n", "auto", "--worker-backend", "mine", "--model", "m"]
    spawned = pm.ctl(*placed, "--json", cwd=project).json
    assert spawned["node"] == node.name
    arguments, typed = (Path(spawned["worktree"], name) for name in ("arguments", "typed"))
    wait_until(arguments.exists)
    assert arguments.read_text().startswith("--model=m\nDo the task in ")
    wait_until(lambda: "the key is [hidden]" in pm.ctl("logs", "fix", "--screen").stdout)

    # Release 0.1 still reads the config, and the worker outlives its entry.
    release_0_1.add_to(pm)
    pm.run(release_0_1.PROGRAM, "config", "set", "-n", node.name, "concurrency.max_per_provider", 5)
    assert json.loads(config.read_text())["backends"]["mine"] == GOOD
    assert "fix" in pm.run(release_0_1.PROGRAM, "status", "-n", node.name).stdout
    config.unlink()
    pm.ctl("send", "fix", "Still there?")
    wait_until(lambda: "Still there?" in typed.read_text())
