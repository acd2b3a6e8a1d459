"""What each push left on the node, so that the next one can tell that a file was edited since."""

import hashlib
import os
import shutil
import time
from contextlib import suppress

from node_agent.system.store import durable, paths
from node_agent.system.store.text import path_as_text


class PushedDirectory(durable.Record):
    """The size and modification time of each file in one directory, when the PM last had it."""

    is_cache = True

    files: dict[str, tuple[int, int]] = {}


class PushedFiles:
    """The records of the directories that one copy touches. `save` writes those that changed."""

    def __init__(self) -> None:
        self._directories: dict[str, PushedDirectory | None] = {}
        self._changed: dict[str, PushedDirectory] = {}

    def is_tracked(self, path: str) -> bool:
        """Return whether an earlier push wrote to the directory of `path`."""
        return self._record_of(os.path.dirname(path)) is not None

    def was_edited(self, path: str) -> bool:
        """Return whether the file was changed or made here, after a push to its directory."""
        record = self._record_of(os.path.dirname(path))
        if record is None or not os.path.isfile(path) or os.path.islink(path):
            return False
        return record.files.get(_name_of(path)) != _signature(path)

    def note(self, path: str) -> None:
        """Remember that the PM has the file as it is now."""
        directory = os.path.dirname(path)
        record = self._changed.get(directory) or self._record_of(directory) or PushedDirectory()
        with suppress(OSError):
            if record.files.get(_name_of(path)) != (signature := _signature(path)):
                record.files[_name_of(path)] = signature
                self._changed[directory] = record

    def save(self) -> None:
        for directory, record in self._changed.items():
            with suppress(OSError):  # The copy itself has succeeded.
                durable.write_json(_record_path(directory), record, sync=False)

    def _record_of(self, directory: str) -> PushedDirectory | None:
        if directory not in self._directories:
            found = durable.read_if_intact(_record_path(directory), PushedDirectory)
            self._directories[directory] = found
        return self._directories[directory]


def keep_edit(path: str) -> str:
    """Copy a file that a push is about to replace, and return where the copy is."""
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    directory = f"{paths.state_dir()}/replaced/{stamp}-{os.urandom(4).hex()}"
    durable.make_directories(directory)
    return shutil.copy2(path, directory)


def _signature(path: str) -> tuple[int, int]:
    status = os.lstat(path)
    return status.st_size, status.st_mtime_ns


def _name_of(path: str) -> str:
    return path_as_text(os.path.basename(path))


def _record_path(directory: str) -> str:
    key = hashlib.sha256(os.fsencode(directory)).hexdigest()[:32]
    return f"{paths.state_dir()}/pushed/{key}.json"
