import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.patch.helpers import NOBODY, Tree


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """An empty workdir, with a home of its own beside it."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return Tree(tmp_path / "work")


@pytest.fixture
def backups(tree, tmp_path):
    return tmp_path / "home/.local/state/orca/backups"


@pytest.fixture
def in_memory(monkeypatch):
    """A directory, holding HOME, for tests that make so many files that a disk would slow them."""
    is_roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 1 << 30
    with tempfile.TemporaryDirectory(dir="/dev/shm" if is_roomy else None) as directory:
        path = Path(directory).resolve()
        monkeypatch.setenv("HOME", str(path / "home"))
        yield path


@pytest.fixture
def open_tree(monkeypatch):
    """Like `tree`, for `unprivileged` calls: pytest's own directories admit only their owner."""
    base = Path(tempfile.mkdtemp()).resolve()
    monkeypatch.setenv("HOME", str(base / "home"))
    tree = Tree(base / "work")
    if os.geteuid() == 0:
        for path in (base, tree.root):
            os.chown(path, NOBODY, NOBODY)
    yield tree
    for directory, _, _ in os.walk(base):
        os.chmod(directory, 0o700)
    shutil.rmtree(base)
