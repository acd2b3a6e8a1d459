"""orca-ctl as users get it, away from this checkout; and two releases on one node."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from controller.archive import sources
from tests.support import outside
from tests.support.waiting import wait_until
from tests.support.workers import spawn_words


@pytest.fixture
def source(pm):
    """A copy of what a release is made from."""
    copy = pm.directory / "source"
    (copy / "build").mkdir(parents=True)
    for directory in ("controller", "node_agent", "scripts"):
        shutil.copytree(outside.CHECKOUT / directory, copy / directory)
    for name in ("pyproject.toml", "README.md", ".gitignore", "build/node-pins.txt"):
        shutil.copy(outside.CHECKOUT / name, copy / name)
    return copy


def pip(*arguments):
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", *arguments, *offline], check=True)


def from_a_wheel(pm, source):
    pip("wheel", source, "--wheel-dir", pm.directory)
    return next(pm.directory.glob("orca_fleet-*.whl"))


def from_git(pm, source):
    pm.sh("git init -q . && git add -A && git commit -qm Release", cwd=source)
    return f"git+file://{source}"


@pytest.mark.parametrize("release", [from_a_wheel, from_git])
def test_an_installed_release_provisions_and_spawns(sandbox, pm, project, source, release):
    environment = pm.directory / "venv"
    venv.create(environment, symlinks=True)
    (site,) = environment.glob("lib/*/site-packages")
    # Our libraries, but not this checkout, which an editable install adds through a .pth file.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    pip("--python", environment, "install", "--ignore-installed", release(pm, source))
    shutil.rmtree(source)
    shutil.rmtree(pm.home / ".cache/orca-fleet/archives")
    pm.add_program("orca-ctl", environment / "bin/orca-ctl")
    node = sandbox.add_node(installed=False)

    assert f"installed build {sources.build_id()}" in pm.ctl("provision", cwd=project).stderr
    pm.ctl(*spawn_words(node, "fix", command="touch ~/ran"), cwd=project)

    wait_until((node.home / "ran").exists)
    assert (site / "controller/py.typed").exists()
    assert (site / "controller/build-id.txt").read_text() == sources.hash_sources()


def test_a_job_outlives_an_upgrade_and_both_releases_control_it(pm, node, source):
    pm.ctl_json("launch", "train", "--", "echo begun; exec sleep 600")
    pm.write(source / "node_agent/__init__.py", "# The next release.\n", append=True)

    def newer(*words):
        return pm.run(sys.executable, "-m", "controller", *words, "--json", cwd=source)

    status = newer("status", "train")
    assert "installed build" in status.stderr
    assert status.json["jobs"][0]["state"] == "running"
    assert len(list(node.home.glob(".local/share/orca-fleet/builds/*"))) == 2
    older = pm.ctl("logs", "train")
    assert "begun" in older.stdout and "installed" not in older.stderr
    assert newer("stop", "train").json["was_running"]
    assert pm.ctl_json("status", "train")["jobs"][0]["state"] == "stopped"


def test_a_job_outlives_the_mending_of_the_build_that_supervises_it(pm, node):
    pm.ctl_json("launch", "train", "--", "until [ -e go ]; do sleep 0.1; done; exit 5")
    shutil.rmtree(node.home / ".local/share/orca-fleet")
    assert "installed build" in pm.ctl("status", "train").stderr
    node.write("go", "")
    wait_until(lambda: pm.ctl_json("status", "train")["jobs"][0]["exit_code"] == 5)


def test_the_quickstart_runs_the_main_job_and_leaves_the_users_things_alone(pm):
    pm.tmux("new-session", "-d", "-s", "mine", "sleep 600")
    before = set(pm.home.rglob("*"))
    tools = pm.directory / "tools"
    pm.write(tools / "bin/python", f'#!/bin/sh\nexec {sys.executable} "$@"\n').chmod(0o755)
    shutil.copy(pm.home / "bin/orca-ctl", tools / "bin")
    wheels = next(pm.home.glob(".cache/orca-fleet/wheels/*"))
    env = {"ORCA_VENV": tools, "PYTHONPATH": outside.CHECKOUT}
    env |= {"PIP_NO_INDEX": 1, "PIP_NO_CACHE_DIR": 1, "PIP_FIND_LINKS": wheels}

    shown = pm.run_detached(outside.CHECKOUT / "scripts/quickstart.sh", env=env).stdout

    assert "Say hello" in shown.partition("$ git --no-pager log")[2]
    assert pm.tmux("list-sessions", "-F", "#S") == "mine"
    assert set(pm.home.rglob("*")) == before
