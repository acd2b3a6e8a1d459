"""One archive and one installation for each build, which every test machine gets a copy of."""

import shutil
import time
import zlib
from functools import cache
from pathlib import Path

from controller.archive import building, installer, sources
from controller.link import installing
from controller.ssh import Endpoint
from node_agent.system.store.locks import locked
from tests.support import outside

THIS_TARGET = building.Target.parse(installer.this_target())

_SHARED = outside.CACHE / "orca-fleet"
_KEPT_SECONDS = 3 * 3600


def seed_cache(home, target=THIS_TARGET, archive=True):
    """Fill a PM's cache, since pip finds no index in an environment built from nothing."""
    built = _archive(target)
    for part in [*_SHARED.glob(f"wheels/*-{target}"), *([built.parent] if archive else [])]:
        copy = home / ".cache/orca-fleet" / part.relative_to(_SHARED)
        shutil.copytree(part, copy, dirs_exist_ok=True)


def copy_installation(home, python):
    """Leave in `home` what installing with `python` would. Its name must need no quoting."""
    template = _template()
    shutil.copytree(template / ".local", home / ".local", symlinks=True, dirs_exist_ok=True)
    root = home / ".local/share/orca-fleet"
    for script in (root / "orca-node", *root.glob("launchers/*/*")):
        text = script.read_text().replace(str(template), str(home))
        script.write_text(text.replace(outside.PYTHON, str(python)))
    for link in (root / "orca-node.pyz", home / ".local/bin/orca-node"):
        destination = home / link.readlink().relative_to(template)
        link.unlink()
        link.symlink_to(destination)


@cache
def _archive(target):
    with outside.environment(outside.ENVIRON):
        return building.archive(target, _SHARED)


@cache
def _template():
    from tests.support.machines import Machine

    directory = _SHARED / "homes" / f"{sources.build_id()}-{_fingerprint()}"
    with locked(str(_SHARED / "homes.lock"), 600):
        _forget_old_builds()
        if not (directory / "complete").exists():
            shutil.rmtree(directory, ignore_errors=True)
            machine = Machine("template", directory)
            seed_cache(machine.home)
            with outside.environment(machine.env):
                installing.install(Endpoint("local", None, 60, None), lambda _line: None)
            (directory / "complete").touch()
        directory.touch()
    return directory / "home"


def _fingerprint():
    """What an installation depends on, besides the build."""
    parts = [path.read_bytes() for path in sorted(Path(installer.__file__).parent.glob("*.*"))]
    return f"{zlib.crc32(b''.join([outside.PYTHON.encode(), *parts])):08x}"


def _forget_old_builds():
    for old in [*_SHARED.glob("homes/*"), *_SHARED.glob("archives/*")]:
        is_ours = old.name.startswith(sources.build_id())
        if not is_ours and time.time() - old.stat().st_mtime > _KEPT_SECONDS:
            shutil.rmtree(old)
