"""One archive and one installation for each build, which every test machine gets a copy of."""

import shutil
import time
from functools import cache

from controller import bundle, sources
from controller.bootstrap import installer, session
from controller.transport import Endpoint
from node_agent.system.locks import locked
from tests.support import outside

THIS_TARGET = bundle.Target.parse(installer.this_target())

_SHARED = outside.CACHE / "orca-fleet"
_KEPT_SECONDS = 3 * 3600


def seed_cache(home, target=THIS_TARGET, archive=True):
    """Fill a PM's cache, since pip finds no index in an environment built from nothing."""
    built = _archive(target)
    for part in [*_SHARED.glob(f"wheels/*-{target}"), *([built.parent] if archive else [])]:
        copy = home / ".cache/orca-fleet" / part.relative_to(_SHARED)
        shutil.copytree(part, copy, dirs_exist_ok=True)


def copy_installation(home):
    """Leave in `home` what installing would. Its name must need no quoting."""
    template = _template()
    shutil.copytree(template / ".local", home / ".local", symlinks=True, dirs_exist_ok=True)
    root = home / ".local/share/orca-fleet"
    for script in (root / "orca-node", *root.glob("launchers/*/*")):
        script.write_text(script.read_text().replace(str(template), str(home)))
    for link in (root / "orca-node.pyz", home / ".local/bin/orca-node"):
        destination = home / link.readlink().relative_to(template)
        link.unlink()
        link.symlink_to(destination)


@cache
def _archive(target):
    with outside.environment(outside.ENVIRON):
        return bundle.archive(target, _SHARED)


@cache
def _template():
    from tests.support.machines import SYSTEM_PATH

    home = _SHARED / "homes" / f"{sources.build_id()}-{THIS_TARGET}"
    with locked(str(_SHARED / "homes.lock"), 600):
        _forget_old_builds()
        seed_cache(home)
        (home / "bin").mkdir(exist_ok=True)
        with outside.environment({"HOME": str(home), "PATH": f"{home}/bin:{SYSTEM_PATH}"}):
            session.install(Endpoint("local", None, 60, None), lambda _line: None)
        home.touch()
    return home


def _forget_old_builds():
    for old in [*_SHARED.glob("homes/*"), *_SHARED.glob("archives/*")]:
        is_ours = old.name.startswith(sources.build_id())
        if not is_ours and time.time() - old.stat().st_mtime > _KEPT_SECONDS:
            shutil.rmtree(old)
