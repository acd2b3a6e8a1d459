"""Modes, owners, links and attributes, as a user without privileges meets them."""

import os
import stat
import struct
import sys

import pytest

from tests.patch.helpers import NOBODY, envelope, rollback, unprivileged, update

PATCH = update("d/f", "-old", "+new")
SECOND_GROUP = 65533
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="Python has no xattr calls here")


@pytest.fixture
def file(open_tree):
    unprivileged(lambda: open_tree.fill({"d/f": b"old\n"}))
    return open_tree / "d/f"


def identity(path):
    status = path.stat()
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid


def patch_and_roll_back(tree, file, groups=()):
    """Whether the file was written in place. All but its bytes must last through both steps."""
    before, inode = identity(file), file.stat().st_ino
    assert unprivileged(lambda: tree.patch(PATCH, patch_id="p"), groups).state == "applied"
    assert (file.read_bytes(), identity(file)) == (b"new\n", before)
    in_place = file.stat().st_ino == inode
    assert unprivileged(lambda: rollback("p"), groups).state == "rolled_back"
    assert (file.read_bytes(), identity(file)) == (b"old\n", before)
    return in_place


def test_an_ordinary_file_is_replaced_atomically(open_tree, file):
    file.chmod(0o751)
    with open(file, "rb") as reader:
        assert not patch_and_roll_back(open_tree, file)
        assert reader.read() == b"old\n"


@needs_root
@pytest.mark.parametrize("groups", [[SECOND_GROUP], []])
def test_the_group_is_kept_whether_or_not_it_is_ours(open_tree, file, groups):
    os.chown(file, NOBODY, SECOND_GROUP)
    assert patch_and_roll_back(open_tree, file, groups) == (not groups)


@needs_root
def test_another_owners_file_is_written_in_place(open_tree, file):
    os.chown(file, 0, 0)
    file.chmod(0o666)
    assert patch_and_roll_back(open_tree, file)


def test_a_hard_linked_file_is_written_in_place(open_tree, file):
    os.link(file, open_tree / "twin")
    assert patch_and_roll_back(open_tree, file)


def test_a_file_in_an_unwritable_directory_is_written_in_place(open_tree, file):
    file.parent.chmod(0o555)
    assert patch_and_roll_back(open_tree, file)


def acl_with_a_named_user():
    nobody_in_particular = 0xFFFFFFFF
    owner, user, group, mask, other = 0x01, 0x02, 0x04, 0x10, 0x20
    entries = [
        struct.pack("<HHI", tag, 6, 1234 if tag == user else nobody_in_particular)
        for tag in (owner, user, group, mask, other)
    ]
    return struct.pack("<I", 2) + b"".join(entries)


@needs_linux
@pytest.mark.parametrize(
    ("name", "value"),
    [("user.note", b"kept"), ("system.posix_acl_access", acl_with_a_named_user())],
    ids=["xattr", "acl"],
)
def test_xattrs_and_acls_last_through_updates_and_moves(open_tree, file, name, value):
    try:
        os.setxattr(file, name, value)
    except OSError:
        pytest.skip(f"this file system has no {name}")
    assert patch_and_roll_back(open_tree, file)
    unprivileged(lambda: open_tree.patch(update("d/f", "*** Move to: g", " old"), patch_id="m"))
    assert os.getxattr(open_tree / "g", name) == value
    unprivileged(lambda: rollback("m"))
    assert os.getxattr(file, name) == value


def test_a_new_file_follows_the_umask(open_tree):
    def add():
        os.umask(0o027)
        open_tree.patch(envelope("*** Add File: n/f"))

    unprivileged(add)
    assert (identity(open_tree / "n")[0], identity(open_tree / "n/f")[0]) == (0o750, 0o640)


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize(
    ("locked", "mode", "patch", "words"),
    [
        ("d/f", 0o444, PATCH, "read-only"),
        ("d/f", 0o200, PATCH, "Permission denied"),
        ("d", 0o555, envelope("*** Add File: d/new/g"), "not writable"),
        ("d", 0o555, envelope("*** Delete File: d/f"), "not writable"),
        ("d", 0o555, update("d/f", "*** Move to: g", " old"), "not writable"),
    ],
    ids=["read-only", "unreadable", "add", "delete", "move"],
)
def test_even_a_dry_run_reports_permissions(open_tree, file, locked, mode, patch, words, dry_run):
    (open_tree / locked).chmod(mode)
    result = unprivileged(lambda: open_tree.patch(patch, dry_run=dry_run))
    assert result.state == "conflict" and words in result.error.message
    file.chmod(0o600)
    assert open_tree.files() == {"d/f": b"old\n"}


@needs_root
def test_another_users_file_in_a_sticky_directory_is_not_deleted(open_tree, file):
    for path in (file, file.parent):
        os.chown(path, 0, 0)
    file.parent.chmod(0o1777)
    conflict = unprivileged(lambda: open_tree.refusal(envelope("*** Delete File: d/f")))
    assert "sticky" in conflict.message


def test_rollback_checks_permissions_before_it_changes_anything(open_tree, file):
    both = update("d/f", "-old", "+new", "*** Add File: g")
    unprivileged(lambda: open_tree.patch(both, patch_id="p"))
    file.chmod(0o444)
    assert unprivileged(lambda: rollback("p")).state == "conflict"
    assert open_tree.files() == {"d/f": b"new\n", "g": b""}
