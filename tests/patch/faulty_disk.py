"""The write layer with a fault at its Nth call, and a model of what a power cut would leave."""

import errno
import inspect
import os
import shutil
import stat
from pathlib import Path

from node_agent.system.store import disk

REAL = {name: call for name, call in vars(disk).items() if inspect.isfunction(call)}


class Killed(BaseException):
    pass


def _entries(directory):
    with os.scandir(directory) as listing:
        for entry in list(listing):
            yield entry
            if entry.is_dir():
                yield from _entries(entry.path)


class FaultyDisk:
    """Only what was synced is sure to survive: a file's bytes and mode, a directory's names."""

    def __init__(self, root, monkeypatch):
        self.root = Path(root)
        self._pins = {}
        self._synced = {}
        self.take_as_synced()
        self.arm(None, None)
        for name in REAL:
            monkeypatch.setattr(disk, name, self._wrap(name))

    def arm(self, fault, at):
        """`fault` is one of the names below, or a function to run before call number `at`."""
        self._fault, self._at = fault, at
        self.calls = []
        self.fired = False

    def _wrap(self, name):
        def call(*arguments):
            due = len(self.calls) == self._at
            self.calls.append(name)
            lasting = self.fired and self._fault in ("kill", "fail from then on")
            self.fired |= due
            if due and callable(self._fault):
                self._fault()
            elif due or lasting:
                if due and name == "write":
                    REAL["write"](arguments[0], arguments[1][: len(arguments[1]) // 2])
                raise Killed if self._fault == "kill" else OSError(errno.EIO, "injected fault")
            if name == "sync":
                return self._sync(self._path_of(arguments[0]))
            if name == "sync_directory":
                return self._sync(arguments[0])
            return REAL[name](*arguments)

        return call

    def _path_of(self, fd):
        inode = os.fstat(fd).st_ino
        return next(entry.path for entry in _entries(self.root) if entry.inode() == inode)

    def _pin(self, path):
        """An open descriptor keeps the inode's number from being used again."""
        inode = os.stat(path).st_ino
        if inode not in self._pins:
            self._pins[inode] = os.open(path, os.O_RDONLY)
        return inode

    def _look(self, path):
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            return {name: self._pin(f"{path}/{name}") for name in os.listdir(path)}
        with open(path, "rb", buffering=0) as file:
            return file.read(), stat.S_IMODE(mode)

    def _sync(self, path):
        self._synced[self._pin(path)] = self._look(path)

    def _look_at_all(self):
        return {
            self._pin(path): self._look(path)
            for path in (self.root, *(entry.path for entry in _entries(self.root)))
        }

    def take_as_synced(self):
        self.close()
        self._synced = self._look_at_all()

    def cut_power(self, survives):
        """Rebuild the tree. `survives(path, kind)` decides each unsynced `name` and `data`."""
        current, top, built = self._look_at_all(), self._pin(self.root), {}

        def build(path, inode):
            mode = os.fstat(self._pins[inode]).st_mode
            if stat.S_ISDIR(mode):
                path.mkdir(stat.S_IMODE(mode))
                old, new = self._synced.get(inode, {}), current.get(inode, {})
                for name in sorted({*old, *new}):
                    if child := (new if survives(path / name, "name") else old).get(name):
                        build(path / name, child)
            elif inode in built:
                os.link(built[inode], path)
            else:
                old = self._synced.get(inode, (b"", 0o600))
                data, mode = current.get(inode, old) if survives(path, "data") else old
                path.write_bytes(data)
                path.chmod(mode)
                built[inode] = path

        shutil.rmtree(self.root)
        build(self.root, top)
        self.take_as_synced()

    def close(self):
        while self._pins:
            os.close(self._pins.popitem()[1])
