import json

import pytest

from node_agent.system.config import json_edit

HAND_WRITTEN = """\ufeff{
\t"_comment": "für gpu1",
\t"_comment": "a second one",
\t"other_tool": {"keep": [1,2,  3.50]},
\t"remote_nodes": {
\t\t"gpu.lab": {
\t\t\t"enabled": true,
\t\t\t"max_workers": 2
\t\t}
\t}
}
""".replace("\n", "\r\n")


def value(pm, *words, **options):
    return pm.ctl("config", "get", "--json", *words, **options).json["value"]


def test_set_changes_one_value_and_no_other_byte(pm):
    real = pm.write("dotfiles/orca.json", HAND_WRITTEN)
    real.chmod(0o640)
    pm.config_file.symlink_to(real)

    pm.ctl("config", "set", "remote_nodes.gpu.lab.max_workers", "6")
    pm.ctl("config", "set", "-n", "gpu.lab", "shell_init", "module load cuda/é")

    added = '"max_workers": 6,\r\n\t\t\t"shell_init": "module load cuda/é"'
    assert real.read_bytes().decode() == HAND_WRITTEN.replace('"max_workers": 2', added)
    assert pm.config_file.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert pm.ctl("config", "get", "max_workers").stdout == "6\n"


def test_a_nodes_own_limits_are_kept_on_the_node(pm, node):
    before = pm.config_file.read_bytes()
    pm.ctl("config", "set", "-n", "gpu1", "concurrency.per_backend.codex", "5")

    written = json.loads((node.config_dir / "orchestration-personal.json").read_text())
    assert written == {"concurrency": {"per_backend": {"codex": 5}}}
    assert pm.config_file.read_bytes() == before
    listed = pm.ctl("config", "get", "-n", "gpu1").stdout.splitlines()
    assert {"max_workers = 2", "concurrency.per_backend.codex = 5"} <= set(listed)


def test_a_repositorys_settings_are_its_own(sandbox, pm, project):
    pm.ctl("config", "set", "-n", "local", "setup_command", "make deps", cwd=project)

    key = f"projects.{sandbox.root}/origins/project.setup_command"
    assert value(pm, "-n", "local", key) == "make deps"
    assert value(pm, "-n", "local", "git_source", cwd=project) == "origin"
    assert value(pm, "-n", "local", "enabled") is True
    assert "repository" in pm.ctl("config", "get", "-n", "local", "setup_command", code=64).stderr


def test_set_takes_several_nodes_and_get_shows_what_a_spawn_would_use(pm, local, node, project):
    pm.write(project / ".orca-fleet.toml", 'backend = "codex"\nsetup = "make"\nverify = ["t"]')
    both = ("-n", "local,gpu1")
    pm.ctl("config", "set", "-n", "local,not a name", "max_workers", "9", code=64)
    assert value(pm, "-n", "local", "max_workers") != 9
    pm.ctl("config", "set", *both, "max_workers", "7")
    pm.ctl("config", "set", *both, "concurrency.max_per_provider", "5")
    pm.ctl("config", "set", *both, "load_threshold", "null")
    pm.ctl("config", "set", "-n", "gpu1", "setup_command", "make gpu", cwd=project)
    pm.ctl("config", "set", "defaults.trust_worktree", "true")
    pm.ctl("config", "set", "-n", "gpu1", "trust_worktree", "false", cwd=project)

    near, far = (
        each["value"] for each in pm.ctl_json("config", "get", *both, cwd=project)["nodes"]
    )

    for shown in (near, far):
        assert (shown["max_workers"], shown["concurrency"]["max_per_provider"]) == (7, 5)
        assert (shown["backend"], shown["verify"], shown["base_branch"]) == ("codex", ["t"], "main")
        assert shown["load_threshold"] >= 6 and shown["concurrency"]["max_jobs"] >= 1
    assert (near["setup_command"], near["trust_worktree"]) == ("make", True)
    assert (far["setup_command"], far["trust_worktree"]) == ("make gpu", False)
    setup = pm.ctl_json("config", "get", "-n", "local", "setup_command", cwd=project)
    assert (setup["value"], setup["file"]) == ("make", f"{project}/.orca-fleet.toml")
    assert value(pm, "defaults.backend", cwd=project) == "codex"


def test_set_mends_a_bad_value_and_null_restores_the_default(pm):
    pm.configure("gpu1", max_workers="many")
    assert "gpu1.max_workers" in pm.ctl("config", "get", code=64).stderr
    pm.ctl("config", "set", "-n", "gpu1", "max_workers", "null")
    pm.ctl("config", "set", "-n", "gpu1", "allowed_backends", "codex, custom")
    entry = value(pm, "remote_nodes.gpu1")
    assert (entry["max_workers"], entry["allowed_backends"]) == (2, ["codex", "custom"])


@pytest.mark.parametrize(
    ("key", "typed", "said"),
    [
        ("max_worker", "3", "nearest is remote_nodes.<name>.max_workers"),
        ("remote_nodes.gpu1.max_worker", "3", "nearest is remote_nodes.<name>.max_workers"),
        ("max_workers", "2.5", "Expected `int`"),
        ("load_threshold", "inf", "finite"),
        ("min_free_memory_percent", "101", "<= 100"),
        ("projects.a/b.git_source", "github", "github"),
    ],
)
def test_a_bad_key_or_value_changes_nothing(pm, key, typed, said):
    assert said in pm.ctl("config", "set", "-n", "gpu1", key, typed, code=64).stderr
    assert not pm.config_file.exists()


def test_settings_made_at_once_are_all_kept(pm):
    setters = [
        pm.start("orca-ctl", "config", "set", "-n", f"n{n}", "max_workers", n) for n in range(6)
    ]
    assert [setter.wait() for setter in setters] == [0] * 6
    assert len(json.loads(pm.config_file.read_text())["remote_nodes"]) == 6


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        " { \n } ",
        '{"a":null}',
        '{"a":{"b":"},{"}}',
        '{"a":{}, "a":{}}',
        '{"x":[{"a":1}],"a":7}',
    ],
)
def test_an_edit_means_what_it_says_in_any_layout(text):
    expected = {**json.loads(text), "a": {"b": {"c": ['"', "é"]}}}
    assert json.loads(json_edit.with_value(text, ["a", "b", "c"], ['"', "é"])) == expected
