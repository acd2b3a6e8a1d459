"""`provision`, `probe`, `doctor` and `spawn` agree on what the node's login finds."""

import pytest

from controller import OrcaError
from node_agent.system.process import programs
from node_agent.system.tools.git import Git
from tests.support import outside
from tests.support.workers import Site

CLAUDE = "#!/bin/sh\necho 2.1.358\n"


def findings(pm, code=0):
    (node,) = pm.ctl_json("doctor", code=code)["nodes"]
    return {finding["check"]: finding for finding in node["findings"]}


@pytest.mark.parametrize("where", ["zshrc", "shell_init"])
def test_an_agent_that_only_the_whole_login_finds(sandbox, pm, where):
    node = sandbox.add_node(shell="zsh")
    claude = node.write(".nvm/bin/claude", CLAUDE)
    claude.chmod(0o755)
    line = 'export PATH="$HOME/.nvm/bin:$PATH"\n'
    if where == "zshrc":
        node.write(".zshrc", line)
    else:
        pm.configure("gpu1", shell_init=line)

    assert pm.ctl_json("probe", "-n", "gpu1")["backends"]["claude-code"] == str(claude)
    provisioned = pm.ctl_json("provision", "-n", "gpu1")
    assert provisioned["probe"]["backends"]["claude-code"] == str(claude)
    assert findings(pm)["claude-code"]["message"].startswith("2.1.358")


def test_each_command_reports_a_failing_shell_init(sandbox, pm):
    sandbox.add_node(shell_init="echo no such module >&2; false")
    assert "no such module" in str(pm.ctl_json("probe", "-n", "gpu1", code=3)["gaps"])
    assert "no such module" in pm.ctl("provision", "-n", "gpu1", code=None).stderr
    assert "no such module" in findings(pm, code=3)["shell"]["message"]


def test_keys_that_jobs_will_lack_are_named(pm, node):
    node.write(".bashrc", "[[ $- == *i* ]] && export HF_TOKEN=hunter2 https_proxy=x PAGER=less\n")
    warned = pm.ctl("provision", "-n", "gpu1").stderr
    assert "sets HF_TOKEN, https_proxy, so" in warned
    assert "hunter2" not in warned
    assert findings(pm)["shell"]["status"] == "warning"


@pytest.mark.parametrize(
    ("name", "flag", "version"),
    [("git", "--version", "git version 2.17.1"), ("tmux", "-V", "tmux 2.6")],
)
def test_a_program_that_is_too_old_is_refused_until_shell_init_offers_another(
    pm, node, project, name, flag, version
):
    site = Site(pm, node, project)
    script = f'[ "$1" = {flag} ] && exec echo {version}\nexec {outside.program(name)} "$@"\n'
    old = node.add_program(name, script)
    (tools,) = node.home.glob(".local/share/orca-fleet/launchers/*/tools.json")
    tools.write_text(f'{{"version": 1, "programs": {{"{name}": "{old}"}}}}')
    assert f"{version}, and orca-fleet needs" in findings(pm, code=None)[name]["message"]
    assert f"{version}, and orca-fleet needs" in site.refusal("old", code=3)["message"]

    newer = node.home / "module" / name
    newer.parent.mkdir()
    newer.symlink_to(outside.program(name))
    pm.configure("gpu1", shell_init="PATH=~/module:$PATH")
    assert pm.ctl_json("provision", "-n", "gpu1")["probe"]["tools"][name] == str(newer)


def test_an_rc_file_that_ends_every_ssh_command_is_named(pm, node):
    node.write(".bashrc", "exec tmux\n")
    assert "~/.bashrc" in pm.ctl("ls", "-n", "gpu1", code=3).stderr


def test_installing_does_not_wait_for_what_a_profile_leaves_running(sandbox, pm):
    node = sandbox.add_node(installed=False)
    node.write(".profile", "(while [ ! -e ~/go ]; do sleep 0.1; done) &\n", append=True)
    assert "installed build" in pm.ctl("ls", "-n", "gpu1").stderr
    node.write("go", "")


def test_an_old_git_on_the_pm_is_named_in_place_of_its_usage_text(pm, monkeypatch):
    old = pm.add_program("git", "case $1 in --v*) echo git version 2.17.1 ;; *) exit 129 ;; esac")
    monkeypatch.setattr(programs, "find", lambda *_: str(old))
    with pm.in_process(), pytest.raises(OrcaError, match=r"2\.17\.1, and orca-fleet needs git"):
        Git(str(pm.home))("status")


def test_doctor_warns_of_an_old_codex(pm, node):
    node.add_program("codex", "echo codex-cli 0.99.0")
    codex = findings(pm)["codex"]
    assert codex["status"] == "warning"
    assert codex["message"].endswith("0.99.0, and orca-fleet needs codex 0.153 or later")
