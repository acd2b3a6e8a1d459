"""Building the archive, and installing it where it is missing, old or damaged."""

import os
import shutil
import struct
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

import pytest

from controller.archive import building, installer, sources
from tests.support import builds, outside
from tests.support.machines import SYSTEM_PATH

ROOT = ".local/share/orca-fleet"


def build_of(node):
    return node.home / ROOT / "builds" / f"{sources.build_id()}-{builds.THIS_TARGET}"


def snapshot(node):
    paths = (path for path in (node.home / ".local").rglob("*") if path.name != "install.lock")
    return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in paths}


def test_the_node_needs_no_root_and_no_pip(sandbox, pm):
    node = sandbox.add_node(unprivileged=True, installed=False)
    minor = node.sh("python3 -c 'import sys; print(sys.version_info.minor)'")
    builds.seed_cache(pm.home, builds.THIS_TARGET._replace(python_minor=int(minor)))
    assert "installed build" in pm.ctl("ls", "-n", "gpu1").stderr
    assert pm.ctl("ls", "-n", "gpu1").stderr == ""
    assert (node.home / ROOT).stat().st_uid != 0


def test_installing_again_changes_nothing(node, client):
    before = snapshot(node)
    assert client._connection.install() is False
    assert snapshot(node) == before


def test_several_controllers_may_install_at_once(sandbox, pm):
    sandbox.add_node(installed=False)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: pm.ctl("ls", "-n", "gpu1"), range(3)))
    assert sum("installed build" in result.stderr for result in results) == 1


DAMAGE = {
    "deleted pack": "rm site-packages/code.*.pack",
    "broken pack": "for f in site-packages/code.*.pack; do echo garbage > $f; done",
    "deleted script": "rm site-packages/node_agent/system/process/shell/report.py",
    "truncated library": "for f in site-packages/msgspec/_core*.so; do : > $f; done",
    "broken entry point": "echo '(' > site-packages/node_agent/boot.py",
    "emptied entry point": ": > site-packages/node_agent/boot.py",
    "broken bytecode": "for f in site-packages/node_agent/__pycache__/packed*; do echo > $f; done",
    "truncated archive": ": > orca-node.pyz",
    "lost manifest": "rm manifest",
    "vanished python": "for f in ../../launchers/*/[0-9a-f]*; do echo 'exec /gone' > $f; done",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_command_mends_a_damaged_build(local, damage):
    local.sh(DAMAGE[damage], cwd=build_of(local))
    assert "installed build" in local.ctl("ls", "-n", "local").stderr
    assert local.ctl("ls", "-n", "local").stderr == ""


def test_a_lost_source_stops_no_command_and_a_full_check_restores_it(local):
    source = build_of(local) / "site-packages/node_agent/handlers/files.py"
    source.unlink()
    assert local.ctl("ls", "-n", "local").stderr == ""
    with local.client("local") as client:
        assert client._connection.install() is True
    assert source.exists()


def test_a_running_process_outlives_the_replacement_of_its_pack(local):
    (pack,) = build_of(local).glob("site-packages/code.*.pack")
    with local.client("local") as client:
        client.ls()
        pack.write_bytes(pack.read_bytes()[::-1])
        assert "name = Test" in client.read(".gitconfig").content
        assert client.notes == []


def test_bytecode_that_a_full_disk_cut_short_is_not_installed(tmp_path):
    source = tmp_path / "module.py"
    source.write_text(f"TEXT = {os.urandom(5000).hex()!r}")
    # As on a full disk, the write ends early and reports no error.
    script = (
        "import pathlib, resource, runpy, sys; compile = runpy.run_path(sys.argv[1])['_compile'];"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096));"
        "compile(pathlib.Path(sys.argv[2]))"
    )
    argv = [sys.executable, "-IB", "-c", script, installer.__file__, source]
    assert "OSError" in subprocess.run(argv, capture_output=True, text=True, env={}).stderr
    assert not list(tmp_path.rglob("*.pyc"))


def test_a_damaged_cache_is_rebuilt_from_its_wheels(pm):
    (cached,) = pm.home.glob(".cache/orca-fleet/archives/*/orca-node.pyz")
    os.truncate(cached, 100_000)
    assert "building" in pm.ctl("ls", "-n", "local").stderr
    assert zipfile.ZipFile(cached).testzip() is None


def test_the_users_own_orca_node_is_left_alone(pm):
    own = pm.write(".local/bin/orca-node", "mine")
    pm.ctl("ls", "-n", "local")
    assert own.read_text() == "mine"


def test_a_node_without_a_suitable_python_says_how_to_name_one(sandbox, pm):
    sandbox.add_node(installed=False, python="/bin/false")
    error = pm.ctl_json("ls", "-n", "gpu1", code=3)["error"]
    assert error["code"] == "REMOTE_NODE_PYTHON_UNAVAILABLE"
    assert "--python" in error["hint"]


def test_a_home_that_cannot_be_written_is_reported(sandbox, pm):
    node = sandbox.add_node(installed=False)
    node.write(".local", "a file where a directory should be")
    error = pm.ctl_json("ls", "-n", "gpu1", code=3)["error"]
    assert error["code"] == "INSTALL_FAILED"
    assert ".local" in error["message"]


def another_python():
    """The minor version and path of the oldest supported Python that is not ours."""
    home = outside.ENVIRON.get("HOME")
    for minor in sorted(set(range(10, 15)) - {sys.version_info.minor}):
        name = f"python3.{minor}"
        for path in [
            *glob(f"{os.path.dirname(sys.base_prefix)}/*/bin/{name}"),
            *glob(f"{outside.ENVIRON.get('PYENV_ROOT', f'{home}/.pyenv')}/versions/*/bin/{name}"),
            *glob(f"{home}/.local/share/uv/python/*/bin/{name}"),
            *glob(f"{outside.CACHE}/other-python/bin/{name}"),
            shutil.which(name, path=f"{SYSTEM_PATH}:/usr/local/bin:/opt/homebrew/bin"),
        ]:
            if path:
                return minor, path
    return None


def install_another_python():
    minor = 12 if sys.version_info.minor == 10 else 10
    for manager in filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))):
        create = ["create", "--yes", "--override-channels", "--channel=conda-forge"]
        prefix = f"--prefix={outside.CACHE}/other-python"
        subprocess.run([manager, *create, prefix, f"python=3.{minor}"], check=True)
        return another_python()
    return outside.give_up("there is no second Python 3.10+, and no conda to install one")


def test_a_node_with_another_python_gets_an_archive_of_its_own(sandbox, pm):
    minor, python = another_python() or install_another_python()
    target = builds.THIS_TARGET._replace(python_minor=minor)
    builds.seed_cache(pm.home, target, archive=False)
    node = sandbox.add_node(installed=False)
    node.add_program("python3", Path(python))
    node.write("f", "content")
    result = pm.ctl("read", "-n", "gpu1", "f")
    assert (result.stdout, f"({target})" in result.stderr) == ("content", True)
    # Every module, since syntax or a library that is too new would show only when it is used.
    (site,) = node.home.glob(f"{ROOT}/builds/*/site-packages")
    modules = [path[:-3].replace("/", ".") for path in sources.node_sources() if path[-3:] == ".py"]
    node.run("python3", "-S", "-c", f"import {', '.join(modules)}", cwd=site)


def test_an_archive_for_macos_holds_its_own_libraries(pm):
    builds.seed_cache(pm.home, building.Target.parse("cp312-macos-arm64"))
    (built,) = pm.home.glob(".cache/orca-fleet/archives/*-macos-arm64/orca-node.pyz")
    with zipfile.ZipFile(built) as archive:
        headers = {n: archive.read(n)[:8] for n in archive.namelist() if n.endswith(".so")}
        assert "site-packages/click/core.py" in archive.namelist()
    assert "site-packages/msgspec/_core.cpython-312-darwin.so" in headers
    assert "site-packages/psutil/_psutil_osx.abi3.so" in headers
    mach_o_for_arm64 = struct.pack("<II", 0xFEEDFACF, 0x0100000C)
    assert set(headers.values()) == {mach_o_for_arm64}


def test_the_archive_runs_by_itself(local):
    archive = local.home / ROOT / "orca-node.pyz"
    assert os.access(archive, os.X_OK)
    assert sources.build_id() in local.run("python3", "-I", archive, "--version").stdout
