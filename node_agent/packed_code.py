"""Importing the build's modules from one file, which the installer packs their bytecode into.

An ordinary import looks at several files, and the check for damage would have to look at them all.
That is slow on any disk, and slower on a shared home.

The file holds the length of an index in four bytes, the marshalled index, and the bytecode.
"""

import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType

_LENGTH_BYTES = 4


def use(site: str) -> None:
    """Take the modules under `site` from its pack. A checkout has none, and imports as usual."""
    try:  # noqa: SIM105 - contextlib is slow to import
        sys.meta_path.insert(0, _Pack(site))
    except (OSError, EOFError, ValueError, TypeError):
        pass  # If it is damaged, the next connection finds that and repairs it.


class _Pack:
    def __init__(self, site: str) -> None:
        self._site = site
        self._path = f"{site}/code.{sys.implementation.cache_tag}.pack"
        with open(self._path, "rb", buffering=0) as file:
            self._version = _version(file.fileno())
            length = int.from_bytes(file.read(_LENGTH_BYTES), "big")
            index = file.read(min(length, os.fstat(file.fileno()).st_size))
        # For each module: its source's path in `site`, and its bytecode's offset and size.
        self._index: dict[str, tuple[str, int, int]] = marshal.loads(index)
        self._start = _LENGTH_BYTES + length

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._index:
            return None
        source, offset, size = self._index[name]
        if (bytecode := self._read(offset, size)) is None:
            return None
        origin = f"{self._site}/{source}"
        spec = ModuleSpec(name, _Loader(name, origin, bytecode), origin=origin)
        spec.has_location = True
        if source.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(origin)]
        return spec

    def _read(self, offset: int, size: int) -> bytes | None:
        """Return a part of the pack, or None if a repair has replaced it since we read its index.

        It is opened each time, because a forked child may close every descriptor.
        """
        try:
            with open(self._path, "rb", buffering=0) as file:
                if _version(file.fileno()) == self._version:
                    return os.pread(file.fileno(), size, self._start + offset)
        except OSError:
            pass
        return None


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, bytecode: bytes) -> None:
        super().__init__(name, path)
        self._bytecode = bytecode

    def get_code(self, fullname: str) -> CodeType | None:
        bytecode, self._bytecode = self._bytecode, b""  # The module keeps its loader alive.
        return marshal.loads(bytecode) if bytecode else super().get_code(fullname)


def _version(fd: int) -> tuple[int, int, int]:
    found = os.fstat(fd)
    return found.st_ino, found.st_size, found.st_mtime_ns
