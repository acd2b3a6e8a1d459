"""A workdir and the patch handlers, called in this process."""

import hashlib
import os
import stat
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from node_agent.handlers import patch as handlers
from node_agent.patch.writes import Write
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.patch import Patch, PatchHistory, Rollback
from node_agent.system.context import Context
from tests.patch.faulty_disk import Killed
from tests.support.capped import in_child

CONTEXT = Context(NodeSettings(), peer=None)
NOBODY = 65534


def envelope(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])


def update(path, *lines):
    return envelope(f"*** Update File: {path}", *lines)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def rollback(patch_id, force=False):
    return handlers.rollback(Rollback(patch_id, force), CONTEXT)


def history(patch_id=None, **options):
    return handlers.history(PatchHistory(patch_id, **options), CONTEXT)


class Tree:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.root / name

    def fill(self, files):
        for name, data in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(data)

    def files(self):
        return {name: data for name, (data, _) in self.everything().items() if data is not None}

    def everything(self):
        """Every name with its bytes, if it is a regular file, and its mode."""
        found = {}
        for directory, directories, names in os.walk(self.root):
            for name in directories + names:
                path = Path(directory, name)
                mode = path.lstat().st_mode
                data = path.read_bytes() if stat.S_ISREG(mode) else None
                found[str(path.relative_to(self.root))] = (data, mode)
        return found

    def patch(self, text, **options):
        return handlers.patch(Patch(str(self.root), text, **options), CONTEXT)

    def refusal(self, text, **options):
        """The one conflict of a patch that must change nothing."""
        before = self.everything()
        result = self.patch(text, **options)
        assert (result.state, result.exit_code()) == ("conflict", 1)
        assert self.everything() == before
        (conflict,) = result.conflicts
        return conflict


@contextmanager
def interrupted(before_write):
    """The patch in this block dies, undoing nothing, once that many files are written."""
    perform, written = Write.perform, count()

    def perform_or_die(write):
        if next(written) == before_write:
            raise Killed
        perform(write)

    with pytest.MonkeyPatch.context() as patched, pytest.raises(Killed):
        patched.setattr(Write, "perform", perform_or_die)
        yield


def unprivileged(function, groups=()):
    def as_nobody():
        if os.geteuid() == 0:
            os.setgroups(groups)
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        return function()

    status, result = in_child(as_nobody)
    assert status == 0
    return result
