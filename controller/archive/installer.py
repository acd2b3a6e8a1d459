"""Runs on the node, sent as text before any build is there, so it uses the standard library alone.

It says what the node is, takes the archive for it from standard input, and leaves:

    builds/<id>-<target>/      the archive, its site-packages with packed bytecode, and a manifest
    launchers/<hostname>/      for each build, the command that starts it here; and tools.json
    start, orca-node           sh scripts that pick this host's launcher

Each file is put in place atomically, and only if it differs. The manifest comes last, so a build
that was cut short is simply not intact yet.
"""

import errno
import fcntl
import hashlib
import io
import json
import marshal
import os
import platform
import py_compile
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib.util import cache_from_source
from pathlib import Path

MARKER = b"\0orca-install\0"
END_MARKER = b"\0end\0"
_BYTECODE_HEADER_BYTES = 16
# A process reads these before it can use the pack.
_IMPORTED_FIRST = ("node_agent/__init__.py", "node_agent/packed_code.py")
_SCRIPT_SIGN = b'\nif __name__ == "__main__":'

# Every release writes these two, so their arguments can never change.
_START = """launcher=${0%/*}/launchers/$(uname -n)/$1
shift
. "$launcher"
"""
# A Mac's host name changes with the network. Release 0.1 still installs under that name.
_MAC_LAUNCHERS = "this-mac"
_START_ON_A_MAC = f"""launcher=${{0%/*}}/launchers/{_MAC_LAUNCHERS}/$1
[ -e "$launcher" ] || launcher=${{0%/*}}/launchers/$(uname -n)/$1
shift
. "$launcher"
"""
_ORCA_NODE = """#!/bin/sh
exec sh {start} current cli "$@"
"""


def this_target() -> str:
    if sys.platform == "darwin":
        system = "macos"
    elif "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or ""):
        system = "musl"
    else:
        system = sys.platform
    return f"cp3{sys.version_info.minor}-{system}-{platform.machine()}"


class Installation:
    def __init__(self, build: str, launcher: str) -> None:
        self.root = Path.home() / ".local/share/orca-fleet"
        self.build = self.root / "builds" / f"{build}-{this_target()}"
        self.site = self.build / "site-packages"
        self.pack = self.site / f"code.{sys.implementation.cache_tag}.pack"
        self.launcher = launcher
        self.changed = False

    def install(self, archive: bytes) -> None:
        self.build.mkdir(parents=True, exist_ok=True)
        with open(self.root / "install.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._unpack(archive)
            self._record_launchers()

    def _unpack(self, archive: bytes) -> None:
        files = {self.build / "orca-node.pyz": archive}
        with zipfile.ZipFile(io.BytesIO(archive)) as contents:
            for name in contents.namelist():
                if name.startswith("site-packages/") and not name.endswith("/"):
                    files[self.build / name] = contents.read(name)
        for path, content in files.items():
            self._put(path, content, 0o755 if path.suffix == ".pyz" else 0o644)
        self._put(self.build / "in-use", b"")
        manifest = self.build / "manifest"
        if self.changed or _content(manifest) != self._manifest(files):
            manifest.unlink(missing_ok=True)
            self._put(self.pack, self._packed([path for path in files if path.suffix == ".py"]))
            self._put(manifest, self._manifest(files))

    def _packed(self, sources: list[Path]) -> bytes:
        """Compile the sources, and return the file that `node_agent/packed_code.py` reads."""
        index, code = {}, bytearray()
        for source in sources:
            path, bytecode = str(source.relative_to(self.site)), _compile(source)
            name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            index[name] = (path, len(code), len(bytecode))
            code += bytecode
        listed = marshal.dumps(index)
        return len(listed).to_bytes(4, "big") + listed + code

    def _manifest(self, files: dict[Path, bytes]) -> bytes:
        """List the files that running needs, and after an empty line those that the pack covers."""
        needed = [self.pack]
        covered: list[Path] = []
        for path, content in files.items():
            if path.suffix != ".py":
                needed.append(path)
                continue
            name = str(path.relative_to(self.site))
            is_script = name.startswith("node_agent/") and _SCRIPT_SIGN in content
            group = needed if is_script or name in _IMPORTED_FIRST else covered
            group += [path, Path(cache_from_source(path))]
        return f"{self._listing(needed)}\n{self._listing(covered)}".encode()

    def _listing(self, paths: list[Path]) -> str:
        return "".join(
            f"{path.stat().st_size} {int(path.stat().st_mtime)} {path.relative_to(self.build)}\n"
            for path in sorted(paths)
            if path.exists()
        )

    def _record_launchers(self) -> None:
        is_mac = sys.platform == "darwin"
        launchers = self.root / "launchers" / (_MAC_LAUNCHERS if is_mac else os.uname().nodename)
        # A virtual environment may be deleted tomorrow; the Python under it will do as well.
        python = os.path.realpath(sys.executable) if sys.prefix != sys.base_prefix else None
        boot = self.site / "node_agent/boot.py"
        command = shlex.join([python or sys.executable, "-I", "-S", str(boot)])
        self._put(launchers / "tools.json", json.dumps(_tools(), indent=2).encode())
        self._put(self.root / "start", (_START_ON_A_MAC if is_mac else _START).encode())
        for name in (self.launcher, "current"):
            self._put(launchers / name, os.fsencode(f'exec {command} "$@"\n'))
        by_hand = self.root / "orca-node"
        script = _ORCA_NODE.format(start=shlex.quote(str(self.root / "start")))
        self._put(by_hand, os.fsencode(script), 0o755)
        self._link(self.root / "orca-node.pyz", self.build / "orca-node.pyz")
        self._link(Path.home() / ".local/bin/orca-node", by_hand)

    def _put(self, path: Path, content: bytes, mode: int = 0o644) -> None:
        if _content(path) == content:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{path.name}.new")
        temporary.write_bytes(content)
        temporary.chmod(mode)
        temporary.replace(path)
        self.changed = True

    def _link(self, path: Path, destination: Path) -> None:
        if path.is_symlink():
            current = path.readlink()
            if current == destination or (self.root not in current.parents and path.exists()):
                return
        elif path.exists():  # The user's own.
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{path.name}.new")
        temporary.unlink(missing_ok=True)
        temporary.symlink_to(destination)
        temporary.replace(path)
        self.changed = True


def _compile(source: Path) -> bytes:
    """Write a source's .pyc file, and return the bytecode in it."""
    compiled = Path(str(py_compile.compile(str(source), doraise=True)))
    bytecode = compiled.read_bytes()[_BYTECODE_HEADER_BYTES:]
    try:
        marshal.loads(bytecode)
    except EOFError:
        # Python takes a short write for a whole one, and would fail at every later import.
        compiled.unlink()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(compiled)) from None
    return bytecode


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _tools() -> dict[str, object]:
    listed = dict.fromkeys(os.environ["ORCA_SEARCH_PATH"].split(":"))
    own = str(Path.home() / ".local/bin")
    directories = [d for d in listed if d == own or (os.path.isabs(d) and os.path.isdir(d))]
    programs = {}
    for name, version_flag in (("tmux", "-V"), ("git", "--version")):
        for directory in directories:
            # macOS has a /usr/bin/git that fails until the Xcode licence is accepted.
            found = shutil.which(name, path=directory)
            if found and not subprocess.run([found, version_flag], capture_output=True).returncode:
                programs[name] = found
                break
    return {"version": 1, "search_path": directories, "programs": programs}


def _say(**facts: object) -> None:
    sys.stdout.buffer.write(MARKER + json.dumps(facts).encode() + END_MARKER)
    sys.stdout.buffer.flush()


def main() -> None:
    _say(target=this_target())
    order = json.loads(sys.stdin.buffer.readline())
    archive = sys.stdin.buffer.read(order["size"])
    if hashlib.sha256(archive).hexdigest() != order["sha256"]:
        sys.exit("the archive was damaged on its way")
    installation = Installation(order["build"], order["launcher"])
    try:
        installation.install(archive)
    except OSError as error:
        sys.exit(str(error))
    _say(changed=installation.changed)


if __name__ == "__main__":
    main()
