"""Building orca-node.pyz for a node's own Python, OS and CPU, once for each target."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from controller.archive import sources
from controller.archive.installer import this_target
from node_agent.protocol.errors import BUILD_FAILED, USAGE, OrcaError
from node_agent.system.store import paths
from node_agent.system.store.locks import locked

_WHEEL_PLATFORMS = {"linux": "manylinux2014", "musl": "musllinux_1_2", "macos": "macosx_11_0"}
_BUILD_SECONDS = 600


class Target(NamedTuple):
    """A node's Python, OS and CPU, written as `cp311-linux-x86_64`."""

    python_minor: int
    system: str
    cpu: str

    @classmethod
    def parse(cls, text: str) -> "Target":
        found = re.fullmatch(rf"cp3(\d\d)-({'|'.join(_WHEEL_PLATFORMS)})-(\w+)", text)
        if found is None:
            raise USAGE(
                f"no archive can be built for {text!r}",
                "A target is cp3XX-linux-CPU, cp3XX-musl-CPU or cp3XX-macos-CPU.",
            )
        return cls(int(found[1]), found[2], found[3])

    def __str__(self) -> str:
        return f"cp3{self.python_minor}-{self.system}-{self.cpu}"


def archive(
    target: Target, cache: Path | None = None, notify: Callable[[str], None] | None = None
) -> Path:
    """Return the cached archive of this controller's build, building it if missing or damaged."""
    cache = cache or Path(paths.cache_dir())
    built = cache / "archives" / f"{sources.build_id()}-{target}" / "orca-node.pyz"
    with locked(str(cache / f"{target}.lock"), _BUILD_SECONDS):
        if not _is_valid_zip(built):
            if notify:
                notify(f"building orca-node.pyz for {target}")
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                site = Path(scratch) / "site-packages"
                _add_libraries(site, target, cache, notify)
                made = _build(target, site)
                built.parent.mkdir(parents=True, exist_ok=True)
                made.replace(built)
    return built


def _add_libraries(
    site: Path, target: Target, cache: Path, notify: Callable[[str], None] | None
) -> None:
    """Unpack the pinned wheels. With no package index, a node like this machine gets our own."""
    try:
        wheels = _wheels(target, cache, site.parent)
    except OrcaError:
        if str(target) != this_target():
            raise
        if notify:
            notify("pip could not download the node's libraries; using those installed here")
        _copy_installed_libraries(site)
        return
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as contents:
            contents.extractall(site)


def _copy_installed_libraries(site: Path) -> None:
    for pin in sources.pins().decode().split():
        name = pin.partition("==")[0]
        package = Path(import_module(name).__path__[0])
        shutil.copytree(package, site / name, ignore=shutil.ignore_patterns("__pycache__"))


def _wheels(target: Target, cache: Path, scratch: Path) -> list[Path]:
    pins = sources.pins()
    directory = cache / "wheels" / f"{hashlib.sha256(pins).hexdigest()[:12]}-{target}"
    wheels = sorted(directory.glob("*.whl"))
    if len(wheels) == len(pins.split()) and all(map(_is_valid_zip, wheels)):
        return wheels
    _run_module(
        f"pip could not download the node's libraries for {target}",
        *("pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"),
        *("--only-binary=:all:", "--implementation=cp", "--retries=1"),
        f"--python-version=3.{target.python_minor}",
        f"--platform={_WHEEL_PLATFORMS[target.system]}_{target.cpu}",
        f"--requirement={sources.pins_file()}",
        f"--dest={scratch / 'wheels'}",
    )
    directory.mkdir(parents=True, exist_ok=True)
    return [wheel.replace(directory / wheel.name) for wheel in sorted(scratch.glob("wheels/*"))]


def _build(target: Target, site: Path) -> Path:
    for name, content in sources.node_sources().items():
        (site / name).parent.mkdir(exist_ok=True, parents=True)
        (site / name).write_bytes(content)
    (site / "orca-build-id").write_text(sources.build_id())
    (site / "orca-target").write_text(str(target))
    made = site.parent / "orca-node.pyz"
    _run_module(
        "shiv could not build the archive",
        *("shiv", "--reproducible", "--entry-point=node_agent.archive_entry:main"),
        f"--site-packages={site}",
        f"--python=/usr/bin/env python3.{target.python_minor}",
        f"--output-file={made}",
    )
    return made


def _run_module(failure: str, *arguments: str) -> None:
    # Not in the user's directory, where a pip.py of theirs would be run instead.
    done = subprocess.run(
        [sys.executable, "-m", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd=os.sep,
        text=True,
    )
    if done.returncode:
        raise BUILD_FAILED(
            f"{failure}: {done.stderr.strip()[-1000:]}",
            "This machine, not the node, needs a package index once for each kind of node.",
        )


def _is_valid_zip(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as contents:
            return contents.testzip() is None
    except Exception:  # Damage shows as BadZipFile, zlib.error, EOFError and more.
        return False


def _main(destination: str, target: str | None = None) -> None:
    try:
        shutil.copy(archive(Target.parse(target or this_target())), destination)
    except OrcaError as error:
        sys.exit(f"{error.message}\n{error.hint}")
    print(destination)


if __name__ == "__main__":
    _main(*sys.argv[1:])
