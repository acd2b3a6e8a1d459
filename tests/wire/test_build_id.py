"""The build id of a checkout, which is cached and must still follow every edit."""

import os
import time
from types import SimpleNamespace

import pytest

from controller.archive import sources
from tests.support.waiting import wait_until

build_id = sources._checkout_build_id


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "node_agent/__pycache__").mkdir(parents=True)
    (tmp_path / "node_agent/a.py").write_text("one")
    (tmp_path / "build").mkdir()
    (tmp_path / "build/node-pins.txt").write_text("msgspec==1")
    monkeypatch.setattr(sources, "_ROOT", str(tmp_path))
    monkeypatch.setattr(sources, "_ID_CACHE", str(tmp_path / "node_agent/__pycache__/build-id"))
    return tmp_path


def edit_keeping_size_and_mtime(file):
    before = file.stat()

    def has_changed():
        file.write_text("two")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        return file.stat().st_ctime_ns != before.st_ctime_ns

    wait_until(has_changed)


@pytest.mark.parametrize(
    "change",
    [
        lambda top: edit_keeping_size_and_mtime(top / "node_agent/a.py"),
        lambda top: (top / "node_agent/a.py").rename(top / "node_agent/b.py"),
        lambda top: (top / "node_agent/b.py").touch(),
        lambda top: (top / "build/node-pins.txt").write_text("msgspec==22"),
    ],
    ids=["edit", "rename", "new file", "pins"],
)
def test_the_cached_id_is_used_until_a_file_changes(checkout, monkeypatch, change):
    monkeypatch.setattr(sources, "time", SimpleNamespace(time=lambda: time.time() + 60))
    first = build_id()
    with monkeypatch.context() as patched:
        patched.delattr(sources, "hash_sources")
        assert build_id() == first
    change(checkout)
    assert build_id() == sources.hash_sources() != first


def test_the_id_of_freshly_edited_sources_is_not_cached(checkout, monkeypatch):
    edited_at = (checkout / "node_agent/a.py").stat().st_ctime
    monkeypatch.setattr(sources, "time", SimpleNamespace(time=lambda: edited_at + 1))
    assert build_id() == sources.hash_sources()
    assert not os.path.exists(sources._ID_CACHE)
