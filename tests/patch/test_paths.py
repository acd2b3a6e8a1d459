"""No header leads outside the workdir, or onto anything but one plain file."""

import os

import pytest

from node_agent.system.store import disk
from tests.patch.helpers import Tree, envelope, rollback, update

ESCAPES = [
    *["../outside/x", "sub/../../outside/x", " ../outside/x", "\u3000../outside/x", "./../x"],
    *["{outside}/x", " {outside}/x", "{work}/x", "~/x", "\t~/x", "~root/x"],
    *["out/x", "out/new/x", "sub/../out/x", "out/../x", "dangling/x", "../work-sibling/x"],
    *[f"x{separator}../outside/x" for separator in "\0\r\v\f\x1c\x85\u2028\u2029"],
    *["sub/", ".", "sub/..", "x" * 256, "d/" * 3000 + "x"],
]


@pytest.fixture
def outside(tree, tmp_path):
    outside = Tree(tmp_path / "outside")
    outside.fill({"x": b"a\n"})
    tree.fill({"f": b"a\n", "sub/x": b"a\n"})
    (tree / "out").symlink_to(outside.root)
    (tree / "dangling").symlink_to(tmp_path / "nowhere")
    yield outside
    assert outside.files() == {"x": b"a\n"} and not (tmp_path / "nowhere").exists()


@pytest.mark.parametrize(
    "section",
    [
        "*** Add File: {}\n+b",
        "*** Update File: {}\n-a\n+b",
        "*** Delete File: {}",
        "*** Update File: f\n*** Move to: {}\n a",
    ],
    ids=["add", "update", "delete", "move"],
)
def test_no_spelling_leads_outside(tree, outside, section):
    for escape in ESCAPES:
        path = escape.format(outside=outside.root, work=tree.root)
        assert tree.refusal(envelope(section.format(path))).code == "PATCH_UNSAFE_PATH", path


def test_a_link_that_stays_inside_is_followed(tree):
    tree.fill({"sub/x": b"a\n"})
    (tree / "alias").symlink_to("sub")
    assert tree.patch(update("alias/x", "-a", "+b")).files[0].path == "sub/x"
    assert tree.files() == {"sub/x": b"b\n"}


@pytest.mark.parametrize("other", ["./sub/x", "sub//x", "sub/../sub/x", "alias/x", "twin"])
def test_one_file_cannot_be_named_twice(tree, other):
    tree.fill({"sub/x": b"a\n"})
    (tree / "alias").symlink_to("sub")
    os.link(tree / "sub/x", tree / "twin")
    assert "twice" in tree.refusal(update("sub/x", "+b", f"*** Delete File: {other}")).message
    assert "twice" in tree.refusal(update("sub/x", f"*** Move to: {other}", " a")).message


@pytest.mark.parametrize("names", [("n", "n/x"), ("n/x", "n"), ("f/x",), ("loop/x",)])
def test_a_file_cannot_be_a_directory_too(tree, names):
    tree.fill({"f": b"a\n"})
    (tree / "loop").symlink_to("loop")
    assert tree.refusal(envelope(*(f"*** Add File: {name}" for name in names))).path == names[-1]


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (os.mkfifo, "a FIFO"),
        (os.mkdir, "a directory"),
        (lambda path: os.symlink("f", path), "a symbolic link"),
        (lambda path: os.symlink("none", path), "a symbolic link"),
    ],
)
def test_only_regular_files_are_patched(tree, make, kind):
    tree.fill({"f": b"a\n"})
    make(tree / "odd")
    for section in ("*** Add File: odd", "*** Update File: odd\n+b", "*** Delete File: odd"):
        assert kind in tree.refusal(envelope(section)).message


def swap_for_link(tree, outside):
    (tree / "sub").rename(tree / "was-sub")
    (tree / "sub").symlink_to(outside.root)


def test_a_directory_that_becomes_a_link_after_planning(tree, outside, monkeypatch):
    rename = disk.rename

    def swap_once_prepared(source, destination):
        rename(source, destination)
        if destination.endswith("backups/p"):
            swap_for_link(tree, outside)

    monkeypatch.setattr(disk, "rename", swap_once_prepared)
    result = tree.patch(update("sub/x", "-a", "+b"), patch_id="p")
    assert result.state == "restored" and "symbolic link" in result.error.message


def test_rollback_does_not_follow_a_new_link(tree, outside):
    tree.patch(envelope("*** Add File: sub/y", "*** Delete File: sub/x"), patch_id="p")
    swap_for_link(tree, outside)
    assert rollback("p", force=True).state == "conflict"
