import os
import time

import pytest

from node_agent.patch import journal, retention
from node_agent.patch.retention import prune_backups
from node_agent.protocol.errors import OrcaError
from tests.patch.helpers import envelope, history, interrupted, rollback, update


def apply(tree, patch_id, size=2):
    tree.fill({patch_id: b"x" * (size - 1) + b"\n"})
    return tree.patch(update(patch_id, "+more"), patch_id=patch_id)


def prune_after(days, monkeypatch):
    """The ids that go, which a dry run must have listed and left."""
    later = time.time() + days * 86_400
    with monkeypatch.context() as future:
        future.setattr(time, "time", lambda: later)
        listed = prune_backups(dry_run=True)
        assert all(os.path.isdir(entry.path) for entry in listed)
        assert prune_backups(dry_run=False) == listed
    assert not any(os.path.exists(entry.path) for entry in listed)
    return [os.path.basename(entry.path) for entry in listed]


def test_each_state_has_its_time(tree, monkeypatch):
    apply(tree, "committed")
    apply(tree, "retired")
    rollback("retired")
    with interrupted(before_write=0):
        apply(tree, "prepared")
    gone = [prune_after(days, monkeypatch) for days in (6.9, 7.1, 13.9, 14.1, 10_000)]
    assert gone == [[], ["retired"], [], ["committed"], []]
    assert rollback("prepared").state == "rolled_back"


def test_patching_keeps_the_newest_hundred(tree, backups):
    for number in range(102):
        apply(tree, f"p{number}")
    assert set(os.listdir(backups)) == {f"p{number}" for number in range(2, 102)}
    listed = history(limit=101)
    assert [entry.has_backup for entry in listed.patches] == [True] * 100 + [False]
    assert (listed.patches[0].patch_id, listed.omitted) == ("p101", 1)


def test_the_oldest_go_first_for_size_and_the_latest_never(tree, backups, monkeypatch):
    monkeypatch.setattr(retention, "MAX_BYTES", 1000)
    for patch_id, size in {"a": 10, "b": 500, "c": 400, "d": 400}.items():
        apply(tree, patch_id, size)
    assert sorted(os.listdir(backups)) == ["c", "d"]
    apply(tree, "huge", 2000)
    assert os.listdir(backups) == ["huge"]


def test_an_id_outlives_its_backup(tree, monkeypatch):
    apply(tree, "p")
    assert prune_after(15, monkeypatch) == ["p"]
    assert tree.patch(update("p", "+more"), patch_id="p").state == "already_applied"
    with pytest.raises(OrcaError, match="PATCH_ID_TAKEN"):
        tree.patch(update("p", "+other"), patch_id="p")
    with pytest.raises(OrcaError, match="has been pruned"):
        rollback("p")


def test_what_force_saved_stays_until_its_owner_removes_it(tree, backups, monkeypatch):
    apply(tree, "p")
    tree.fill({"p": b"the only copy\n"})
    (saved,) = rollback("p", force=True).saved
    assert prune_after(10_000, monkeypatch) == []
    os.remove(saved)
    os.rmdir(os.path.dirname(saved))
    assert prune_after(8, monkeypatch) == ["p"]


def test_a_backup_in_use_is_passed_over(tree, monkeypatch):
    apply(tree, "p")
    with journal.locked("p"):
        assert prune_after(15, monkeypatch) == []


def test_another_tools_backup_is_left_alone(tree, backups, monkeypatch):
    (backups / "theirs").mkdir(parents=True)
    (backups / "theirs/manifest.json").write_text('{"state": "committed"}')
    (backups / "stray-file").touch()
    assert prune_after(10_000, monkeypatch) == []
    with pytest.raises(OrcaError, match="another tool's"):
        tree.patch(envelope("*** Add File: f"), patch_id="theirs")
    with pytest.raises(OrcaError, match="PATCH_NO_BACKUP"):
        rollback("theirs")
    assert os.listdir(backups / "theirs") == ["manifest.json"]
