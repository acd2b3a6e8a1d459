"""Ids, locks, edits by others, and rollback."""

import fcntl
import os
import resource
import stat
from pathlib import Path

import pytest

from node_agent.patch import journal, transaction, workdir
from node_agent.patch.writes import Write
from node_agent.protocol.errors import OrcaError
from node_agent.system.store import host
from tests.patch.helpers import envelope, history, interrupted, rollback, sha256, update
from tests.support.capped import in_child

OLD = {"a": b"a\n", "b": b"b\n"}
NEW = {"a": b"A\n", "b": b"B\n", "d/c": b"C\n"}
PATCH = envelope(
    *["*** Update File: a", "-a", "+A"],
    *["*** Update File: b", "-b", "+B"],
    *["*** Add File: d/c", "+C"],
)


@pytest.fixture(autouse=True)
def filled(tree):
    tree.fill(OLD)


def test_an_id_applies_once_and_belongs_to_one_patch(tree):
    first = tree.patch(PATCH, patch_id="p")
    again = tree.patch(PATCH, patch_id="p")
    assert (again.state, again.files, again.warnings) == ("already_applied", first.files, [])
    with pytest.raises(OrcaError, match="PATCH_ID_TAKEN"):
        tree.patch(update("a", "+more"), patch_id="p")
    assert tree.files() == NEW


def test_a_repeat_says_when_the_tree_has_moved_on(tree):
    tree.patch(PATCH, patch_id="p")
    tree.fill(OLD)
    assert "a and 1 more changed again" in tree.patch(PATCH, patch_id="p").warnings[0]


@pytest.mark.parametrize("patch_id", ["", "..", "../x", "a/b", ".hidden", "-x", "\xe9", "x" * 129])
def test_an_id_is_never_a_path(tree, patch_id):
    for call in (lambda: tree.patch(PATCH, patch_id=patch_id), lambda: rollback(patch_id)):
        with pytest.raises(OrcaError, match="USAGE"):
            call()


def test_expected_hashes(tree):
    for wrong in ({"a": sha256(b"")}, {"./a": None}, {"d/c": sha256(b"")}, {"other": sha256(b"")}):
        assert "read it again" in tree.refusal(PATCH, expected_sha256=wrong).message
    right = {"a": sha256(b"a\n").upper(), str(tree / "b"): sha256(b"b\n"), "d/c": None, "e": None}
    assert tree.patch(PATCH, expected_sha256=right).state == "applied"


def test_a_remembered_hash_binds_only_patched_files_and_yields_to_an_expected_one(tree):
    stale = {str(tree / "a"): sha256(b"")}
    assert tree.refusal(PATCH, known_sha256=stale).code == "PATCH_FILE_CHANGED"
    assert tree.patch(update("b", "+x"), known_sha256=stale).state == "applied"
    expected = {"a": sha256(b"a\n")}
    assert tree.patch(PATCH, known_sha256=stale, expected_sha256=expected).state == "applied"


@pytest.mark.parametrize("name", NEW)
def test_what_is_saved_just_before_a_write_is_never_overwritten(tree, monkeypatch, name):
    perform = Write.perform

    def after_an_editor(write):
        if write.path == str(tree / name):
            tree.fill({name: b"v\n"})
        perform(write)

    monkeypatch.setattr(Write, "perform", after_an_editor)
    result = tree.patch(PATCH)
    assert (result.state, result.conflicts[0].path) == ("conflict", name)
    assert tree.files() == {**OLD, name: b"v\n"}


def test_a_write_that_the_system_really_refuses_restores_every_file(tree):
    os.link(tree / "b", tree / "twin")
    too_long = envelope("*** Update File: a", "+x", "*** Update File: b", "+" + "x" * 100_000)

    def under_a_quota():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        return tree.patch(too_long)

    _, result = in_child(under_a_quota)
    assert (result.state, result.exit_code(), result.saved) == ("restored", 1, [])
    assert "too large" in result.error.message and tree.files() == {**OLD, "twin": b"b\n"}


def test_the_workdir_lock_is_remote_fleets(tree, monkeypatch):
    tree.patch(update("a", "+x"), patch_id="p")
    monkeypatch.setattr(workdir, "_LOCK_SECONDS", 0)
    name = sha256(bytes(tree.root.resolve()))
    with open(Path.home() / f".local/state/remote-fleet/locks/{name}.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for call in (lambda: tree.patch(PATCH), lambda: rollback("p")):
            with pytest.raises(OrcaError, match="LOCK_BUSY"):
                call()


def test_patches_at_the_same_time_all_take_effect(tree):
    def race():
        for number in range(6):
            if os.fork() == 0:
                try:
                    tree.patch(update("a", f"+{number % 3}"), patch_id=f"p{number % 3}")
                finally:
                    os._exit(0)
        for _ in range(6):
            os.wait()

    in_child(race)
    assert sorted(tree.files()["a"].split()) == [b"0", b"1", b"2", b"a"]


def test_an_interrupted_patch_holds_its_files_and_no_others(tree):
    with interrupted(before_write=1):
        tree.patch(PATCH, patch_id="p")
    conflict = tree.refusal(update("b", "+x"))
    assert conflict.code == "PATCH_UNFINISHED" and "rollback p" in conflict.hint
    assert tree.patch(envelope("*** Add File: free")).state == "applied"
    asked = tree.patch(PATCH, patch_id="p", settling=True)
    assert (asked.exit_code(), [file.state for file in asked.files]) == (70, ["new", "old", "old"])
    assert tree.patch(PATCH, patch_id="p").state == "applied"
    assert tree.files() == {**NEW, "free": b""}


def test_an_edit_made_after_a_kill_is_saved_without_force(tree):
    with interrupted(before_write=1):
        tree.patch(PATCH, patch_id="p")
    tree.fill({"a": b"by hand\n"})
    (saved,) = rollback("p").saved
    assert (Path(saved).read_bytes(), tree.files()) == (b"by hand\n", OLD)
    assert rollback("p").state == "already_rolled_back"


def test_rollback_refuses_later_edits_and_force_saves_them(tree, backups):
    tree.patch(PATCH, patch_id="p")
    tree.fill({"d/c": b"by hand\n", "d/unrelated": b"stays\n"})
    edited = tree.files()
    refused = rollback("p")
    assert (refused.state, refused.exit_code(), tree.files()) == ("conflict", 1, edited)
    assert rollback("p", force=True).state == "rolled_back"
    assert tree.files() == {**OLD, "d/unrelated": b"stays\n"}
    (copy,) = backups.glob("p/forced-*/d/c")
    assert copy.read_bytes() == b"by hand\n"
    assert rollback("p").saved == [str(copy.parents[1])]
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in backups.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_a_damaged_backup_is_not_written_into_the_tree(tree, backups):
    tree.patch(PATCH, patch_id="p")
    (backups / "p" / sha256(b"b\n")).write_bytes(b"rot")
    assert (rollback("p").error.code, tree.files()) == ("PATCH_NO_BACKUP", NEW)


def test_a_damaged_journal_stops_only_its_own_id(tree, backups):
    tree.patch(PATCH, patch_id="p")
    (backups / "p/orca-journal.json").write_text("{")
    with pytest.raises(OrcaError, match="STATE_UNREADABLE"):
        tree.patch(PATCH, patch_id="p")
    result = tree.patch(update("a", "+x"))
    assert result.state == "applied" and "cannot be read" in result.warnings[0]


def test_another_hosts_patch_of_its_own_disk_is_left_to_it(tree, monkeypatch):
    tree.patch(PATCH, patch_id="p")
    record = journal.load("p")
    record.tree_is_shared = False
    journal.mark(record, "committed")
    monkeypatch.setattr(host, "identity", lambda: "elsewhere")
    with pytest.raises(OrcaError, match="applied on the host"):
        rollback("p")


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_nearly_full_disk_is_refused(tree, monkeypatch, dry_run):
    def with_free(size):
        status = os.statvfs_result((1, 1, 1 << 40, size, size, 0, 0, 0, 0, 255))
        monkeypatch.setattr(transaction.os, "statvfs", lambda path: status)
        return tree.patch(PATCH, dry_run=dry_run)

    with pytest.raises(OrcaError, match="PATCH_NO_SPACE"):
        with_free(256 << 20)
    assert (tree.files(), history().patches) == (OLD, [])
    assert with_free(257 << 20).error is None
