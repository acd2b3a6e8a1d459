"""The node's sources and pins as this controller ships them, and the build id that they give."""

import hashlib
import os
from functools import cache

_CONTROLLER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_ROOT = os.path.dirname(_CONTROLLER)


def node_sources() -> dict[str, bytes]:
    """The content of each file, by its path in the archive."""
    sources = {}
    pending = ["node_agent"]
    while pending:
        directory = pending.pop()
        for entry in os.scandir(f"{_ROOT}/{directory}"):
            if entry.name.endswith(".py"):
                sources[f"{directory}/{entry.name}"] = _read(entry.path)
            elif entry.name != "__pycache__" and entry.is_dir():
                pending.append(f"{directory}/{entry.name}")
    return dict(sorted(sources.items()))


def pins_file() -> str:
    in_wheel = f"{_CONTROLLER}/node-pins.txt"
    return in_wheel if os.path.exists(in_wheel) else f"{_ROOT}/build/node-pins.txt"


def pins() -> bytes:
    return _read(pins_file())


@cache
def build_id() -> str:
    digest = hashlib.sha256(pins())
    for path, content in node_sources().items():
        digest.update(f"\0{path}\0{len(content)}\0".encode())
        digest.update(content)
    return digest.hexdigest()[:16]


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
