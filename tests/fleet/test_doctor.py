"""`doctor`. Scripts stand in for systemd's `busctl` and macOS's `security`."""

import json

import pytest

from node_agent.system.store import locks
from node_agent.system.tools import logind
from node_agent.system.tools.checkup import Checkup
from tests.support import agent_workers
from tests.support.model_server import ModelServer
from tests.support.workers import Site, drive_node


def by_check(findings):
    assert all(finding["fix"] for finding in findings if finding["status"] != "ok")
    return {finding["check"]: finding for finding in findings}


def not_ok(findings):
    return {name: found["status"] for name, found in findings.items() if found["status"] != "ok"}


def examine(pm, project, code):
    (node,) = pm.ctl_json("doctor", cwd=project, code=code)["nodes"]
    return by_check(node["findings"])


def with_systemd(node, *more):
    patch = "from node_agent.system.tools import logind\nlogind.RUNNING = '/'"
    drive_node(node, "\n".join([patch, *more]))


def test_a_sound_node_and_then_all_that_can_be_wrong_with_it(pm, node, project):
    site = Site(pm, node, project)
    node.add_program("busctl", r"printf 'b false\nas 0\nas 0\n'")
    with_systemd(node)
    with ModelServer() as model:
        agent_workers.equip(node, model, "claude-code", "codex")
        provider = node.config_dir / "scripted.settings.json"
        provider.chmod(0o600)
        node.write(".codex/auth.json", json.dumps({"OPENAI_API_KEY": "sk-own-login"}))
        sound = examine(pm, project, code=0)
        assert not_ok(sound) == {}
        assert {"ssh", "build", "clock", "python", "tmux", "origin", "locks"} <= sound.keys()
        assert sound["codex"]["message"].endswith("logged in; providers: scripted")
        assert sound["claude-code"]["message"].endswith("--api-provider scripted (no own login)")
        assert sound["logout"]["message"] == "systemd spares tmux"

        (node.home / ".codex/auth.json").unlink()
        provider.write_text(json.dumps({"env": {"ANTHROPIC_AUTH_TOKEN": agent_workers.NODE_KEY}}))
        provider.chmod(0o644)
        refusal = "security: SecKeychainCopySettings <NULL>: User interaction is not allowed."
        node.add_program("security", f"echo '{refusal}' >&2; exit 36")
        node.add_program("busctl", r"printf 'b true\nas 0\nas 1 \042other\042\n'")
        node.git(site.root, "remote", "set-url", "origin", node.home / "no-origin")
        with_systemd(node, "import time\nnow = time.time\ntime.time = lambda: now() + 500")
        pm.configure("gpu1", tmux="~/no/tmux")
        broken = examine(pm, project, code=3)

    assert not_ok(broken) == {
        **dict.fromkeys(["clock", "tmux", "origin"], "problem"),
        **dict.fromkeys(["provider", "claude-code", "codex", "logout"], "warning"),
    }
    assert "keychain is locked" in broken["claude-code"]["message"]
    assert "codex login" in broken["codex"]["fix"]
    assert "KillExcludeUsers=" in broken["logout"]["fix"]
    assert agent_workers.NODE_KEY not in json.dumps([sound, broken])


def test_it_installs_nothing_and_a_dead_node_hides_no_other(sandbox, pm):
    bare = sandbox.add_node("bare", installed=False)
    pm.configure("gone", enabled=True)
    reply = pm.ctl_json("doctor", code=3)
    there, gone = (by_check(node["findings"]) for node in reply["nodes"])
    assert (reply["ok"], not_ok(by_check(reply["pm"]))) == (False, {})
    assert (not_ok(there), not_ok(gone)) == ({"build": "problem"}, {"ssh": "problem"})
    assert {"python", "tmux", "git"} <= there.keys()
    assert not (bare.home / ".local/share/orca-fleet").exists()

    shown = pm.ctl("doctor", "-n", "gone", code=65)
    assert "\n  FAIL  ssh " in shown.stdout
    assert shown.stderr == "REMOTE_NODE_DOWN: 1 problem, 0 warnings\n"
    pm.write(pm.config_file, "{")
    assert not_ok(by_check(pm.ctl_json("doctor", code=64)["pm"])) == {"config": "problem"}


def test_a_lock_that_keeps_nobody_out_is_a_problem(tmp_path, monkeypatch):
    checkup = Checkup()
    checkup.file_locks(str(tmp_path))
    monkeypatch.setattr(locks.fcntl, "flock", lambda *_: None)
    checkup.file_locks(str(tmp_path))
    assert [finding.status for finding in checkup.findings] == ["ok", "problem"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("user", "said", "kills"),
    [
        ("me", "b true\nas 0\nas 0", True),
        ("root", "b true\nas 0\nas 0", False),
        ("me", 'b true\nas 0\nas 2 "you" "me"', False),
        ("me", 'b true\nas 1 "you"\nas 0', False),
        ("me", 'b false\nas 1 "me"\nas 0', True),
        ("me", "Failed to connect to bus", "unknown"),
    ],
)
def test_whom_logind_ends(pm, monkeypatch, user, said, kills):
    pm.add_program("busctl", f"echo '{said}'")
    monkeypatch.setattr(logind, "RUNNING", "/")
    checkup, found = Checkup(), "unknown"
    with pm.in_process(), checkup.checking("logout", "a fix", matters=False):
        found = logind.kills_at_logout(user)
    assert (found, bool(checkup.findings)) == (kills, kills == "unknown")


@pytest.mark.parametrize(("server_started_from", "status"), [("desktop", "ok"), ("ssh", "warning")])
def test_the_keychain_is_judged_in_the_session_of_the_tmux_server(
    pm, node, server_started_from, status
):
    refusal = "echo 'User interaction is not allowed.' >&2; exit 36"
    node.add_program("security", f'[ "$STARTED_FROM" = desktop ] || {{ {refusal}; }}')
    node.add_program("claude", '[ "$1" = --version ] && echo "2.1.358 (Claude Code)"')
    node.tmux("new-session", "-d", "sleep 600", env={"STARTED_FROM": server_started_from})

    found = examine(pm, pm.home, code=None)["claude-code"]

    assert (found["status"], "keychain" in found["message"]) == (status, True)
