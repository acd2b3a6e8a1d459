"""The node's sources and pinned libraries as this controller ships them, and their build id.

Every command needs the id before it can start ssh, so this module imports little.
"""

import os
import time

# Only a wheel has this file, which scripts/wheel_hook.py writes.
BUILD_ID_FILE = "build-id.txt"

_CONTROLLER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_ROOT = os.path.dirname(_CONTROLLER)
_ID_CACHE = f"{_ROOT}/node_agent/__pycache__/build-id"
_ID_CHARS = 16
# The coarsest timestamps of any common file system.
_TIMESTAMP_SECONDS = 2

_known_id = ""  # functools.cache is slow to import.


def build_id() -> str:
    """Return the id of this controller's build: from the wheel, or else from the sources."""
    global _known_id
    if not _known_id:
        try:
            _known_id = _read(f"{_CONTROLLER}/{BUILD_ID_FILE}").decode()
        except FileNotFoundError:
            _known_id = _checkout_build_id()
    return _known_id


def hash_sources() -> str:
    """Compute the build id from the pins and the content of every source file."""
    import hashlib

    digest = hashlib.sha256(pins())
    for path, content in node_sources().items():
        digest.update(f"\0{path}\0{len(content)}\0".encode())
        digest.update(content)
    return digest.hexdigest()[:_ID_CHARS]


def node_sources() -> dict[str, bytes]:
    """Return the content of each source file, by its path in the archive."""
    return {path: _read(f"{_ROOT}/{path}") for path in _source_paths()}


def pins_file() -> str:
    in_wheel = f"{_CONTROLLER}/node-pins.txt"
    return in_wheel if os.path.exists(in_wheel) else f"{_ROOT}/build/node-pins.txt"


def pins() -> bytes:
    return _read(pins_file())


def _checkout_build_id() -> str:
    """Return the cached id if no file has changed since, and otherwise hash the sources."""
    paths = [pins_file(), *(f"{_ROOT}/{path}" for path in _source_paths())]
    stats = [os.stat(path) for path in paths]
    # Unlike the mtime, the ctime moves at every edit: `cp -p` and `touch` cannot set it back.
    versions = [(found.st_ino, found.st_size, found.st_ctime_ns) for found in stats]
    key = ascii((paths, versions))
    try:
        cached_key, _, cached_id = _read(_ID_CACHE).decode().rpartition(" ")
        if cached_key == key and len(cached_id) == _ID_CHARS:
            return cached_id
    except (OSError, ValueError):
        pass
    # A file that has only just changed could change again and keep the same timestamp.
    may_cache = time.time() - max(found.st_ctime for found in stats) > _TIMESTAMP_SECONDS
    computed = hash_sources()
    if may_cache:
        try:
            with open(_ID_CACHE, "w") as file:
                file.write(f"{key} {computed}")
        except OSError:
            pass  # The checkout is read-only, or Python keeps no caches in it.
    return computed


def _source_paths() -> list[str]:
    paths = []
    pending = ["node_agent"]
    while pending:
        directory = pending.pop()
        for entry in os.scandir(f"{_ROOT}/{directory}"):
            if entry.name.endswith((".py", ".js")):
                paths.append(f"{directory}/{entry.name}")
            elif entry.name != "__pycache__" and entry.is_dir():
                pending.append(f"{directory}/{entry.name}")
    return sorted(paths)


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
