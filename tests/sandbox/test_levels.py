"""What each level stops, on the kernels that users have; and which level a node gets."""

import json
import sys

import pytest
from msgspec.structs import replace

from node_agent.protocol.config import SandboxSettings
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.system.tools.git import Checkout
from node_agent.workers.sandbox import confinement, landlock, levels, wrapping
from node_agent.workers.sandbox.planning import Planner
from tests.sandbox.targets import BROKEN_BUBBLEWRAP, COMMAND, reachable
from tests.support.workers import Site


class Box:
    """A sandbox on the PM's machine, planned as a spawn would, but with no worker."""

    def __init__(self, pm, **settings):
        self.pm, self.root = pm, pm.write("project/.git/HEAD", "").parent.parent
        self.tree = pm.write("project.worktrees/fix/file", "").parent.resolve()
        with pm.in_process():
            clone = Checkout(str(self.root), f"{self.root}/.git")
            planner = Planner(SandboxSettings(**settings), NodeSettings(), clone)
            self.confined = planner.plan("fix-12345678", str(self.tree), [])
            confinement.write(self.confined)

    def wrap(self, script, **changes):
        with self.pm.in_process():
            return wrapping.wrap(replace(self.confined, **changes), ["sh", "-c", script])

    def run(self, script, code=0, **changes):
        return self.pm.run(*self.wrap(script, **changes), cwd="/", code=code)


def test_each_level_stops_what_the_manual_says(local, targets, support):
    # The home is behind a link, and so is every path that is named by way of it.
    real = local.home.rename(local.directory / "real home")
    local.home.symlink_to(real)
    local.write("project/.git/HEAD", "")
    tried = targets(local, local.home / "project")
    box = Box(local, sandbox_writable=["~/.cache/pip"])

    local.run("sh", "-c", COMMAND, cwd=box.tree)
    assert tried.reached_from(box.tree) == set(tried.attempts)
    # No Landlock; and that of Linux 5.19, 6.7, 6.12 and 7.1.
    versions = [abi for abi in (0, 2, 4, 6, 9) if abi <= support.landlock_abi]
    for level, oldest in (("bubblewrap", 0), ("landlock", landlock.OLDEST_ABI)):
        for abi in (abi for abi in versions if abi >= oldest):
            box.run(f"rm reached.json; {COMMAND}", level=level, landlock_abi=abi)
            assert tried.reached_from(box.tree) == reachable(level, abi), (level, abi)


def test_what_appears_or_is_replaced_later_stays_hidden(local):
    local.write(".claude.json", "old secret")
    box = Box(local)
    waiting = "echo ready; read go; cat ~/.claude.json ~/.aws/credentials ~/.config/orca-fleet/*"
    inside = local.start(*box.wrap(waiting), cwd="/")
    assert inside.stdout.readline() == b"ready\n"

    local.write(".claude.json.new", "new secret").rename(local.home / ".claude.json")
    local.write(".aws/credentials", "secret")
    local.write(local.config_dir / "new.settings.json", "secret")

    shown, errors = inside.communicate(b"\n")
    assert (shown, errors.count(b"No such file")) == (b"", 3)


def test_the_config_shows_hides_and_passes_more(local):
    local.set_env(HF_TOKEN="wanted", NPM_TOKEN="unwanted", GIT_CONFIG_KEY_0="plain")
    local.set_env(CODEX_HOME=local.write("moved/auth.json", "moved").parent)
    local.write(".aws/config", "shown ")
    local.write("diary/page", "hidden")
    (local.home / ".bash_history").symlink_to("/dev/null")
    more = {"sandbox_readable": ["~/.aws"], "sandbox_hidden": ["~/diary"]}
    box = Box(local, sandbox_variables=["HF_TOKEN"], **more)

    shown = box.run("cat ~/.aws/* ~/diary/* ~/moved/*; echo $HF_TOKEN $NPM_TOKEN $GIT_CONFIG_KEY_0")

    assert shown.stdout == "shown wanted plain\n"
    box.run('mkdir "$npm_config_cache" "$UV_CACHE_DIR" /tmp/mine > /dev/null')
    assert "CapEff:\t0000000000000000" in box.run("cat /proc/self/status").stdout


@pytest.mark.parametrize(
    "path", ["~/", "/", "~/.cache", "~/.ssh/keys", "~/.local", "~/project/build", "/tmp", "cache"]
)
def test_a_writable_path_that_leads_out_is_refused(local, path):
    with pytest.raises(OrcaError, match="BAD_CONFIG: sandbox_writable has"):
        Box(local, sandbox_writable=[path])


def test_a_link_that_the_worker_made_mounts_nothing(local):
    local.write(".ssh/id_test", "secret")
    local.write("cache/inner/file", "")
    box = Box(local, sandbox_writable=["~/cache", "~/cache/inner"])
    box.run("ln -s ~/.ssh bin")
    local.set_env(PATH=f"{box.tree}/bin:{local.env['PATH']}")
    box.run("cat bin/id_test", code=1)

    box.run("rm -r ~/cache/inner && ln -s ~/.ssh ~/cache/inner")

    assert "cannot be trusted" in box.run("touch ran", code=126).stderr
    assert not (box.tree / "ran").exists()


def test_gpus_are_passed_in_only_if_asked_for(local, support):
    """A file stands in for the card, in a /dev that an outer sandbox provides."""
    box = Box(local)
    card = ("--dev", "/dev", "--bind", local.write(".ssh/card", "card"), "/dev/nvidia0")
    has_landlock = support.landlock_abi >= landlock.OLDEST_ABI
    for level in ("bubblewrap", "landlock")[: 1 + has_landlock]:
        for gpus in (False, True):
            inside = box.wrap("head -c1 /dev/nvidia0", level=level, gpus=gpus)
            local.run(support.bubblewrap, "--bind", "/", "/", *card, *inside, code=int(not gpus))


def test_without_bubblewrap_landlock_must_be_accepted(local, project, support):
    if support.landlock_abi < landlock.OLDEST_ABI:
        pytest.skip("this kernel has no Landlock")
    site = Site(local, local, project)

    def finding():
        report = local.ctl_json("doctor", "-n", "local", code=None, cwd=project)
        (found,) = (f for f in report["nodes"][0]["findings"] if f["check"] == "sandbox")
        return found["status"], found["message"].split()[0].rstrip(",")

    def require(level):
        policy = json.loads(local.policy_file.read_text())
        local.write(local.policy_file, json.dumps(policy | {"require_sandbox": level}))

    assert finding() == ("ok", "bubblewrap")
    local.add_program("bwrap", BROKEN_BUBBLEWRAP)
    for queued in ([], ["--enqueue"]):
        refusal = site.refusal("fix", "--sandbox", *queued, code=3)
        assert refusal["code"] == "SANDBOX_UNAVAILABLE" and "uid map" in refusal["message"]
    require(True)
    assert site.refusal("fix", code=64)["code"] == "SANDBOX_REQUIRED"
    assert finding()[0] == "problem"

    local.sh(refusal["hint"].rpartition(": ")[2])
    assert finding() == ("warning", "landlock")
    require("bubblewrap")
    assert "requires bubblewrap" in site.refusal("fix", "--sandbox", code=64)["message"]
    site.assert_workers(0)
    require(True)
    assert site.spawn("fix", "--sandbox")["sandbox"] == "landlock"
    assert "landlock (the weaker level" in local.ctl("status", "fix").stdout


def test_with_neither_or_on_a_mac_it_is_refused(local, monkeypatch):
    monkeypatch.setattr(levels.programs, "find", lambda _name: None)
    monkeypatch.setattr(landlock, "abi", lambda: 1)
    with pytest.raises(OrcaError, match="not installed, and Landlock is off or older") as refused:
        levels.require("gpu1", accepts_landlock=True)
    assert "Install" in refused.value.hint

    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(OrcaError, match="mini cannot confine a worker: a sandbox needs Linux"):
        levels.require("mini", accepts_landlock=True)
