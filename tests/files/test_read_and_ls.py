import hashlib
import os
import socket

import pytest

from tests.files.trees import failure, make


def pages(direct, path, max_bytes):
    offset = 0
    while offset is not None:
        page = direct.read(path, offset_bytes=offset, max_bytes=max_bytes)
        offset = page.next_offset_bytes
        yield page


@pytest.mark.parametrize("max_bytes", [1, 2, 3, 5, 7, 1000])
def test_pages_never_split_a_character(direct, home, max_bytes):
    text = "\ufeffaé日😀\r\n" * 5 + "😀"
    make(home, {"f": text})
    found = list(pages(direct, "f", max_bytes))
    assert "".join(page.content for page in found) == text
    assert [page.eof_reached for page in found] == [False] * (len(found) - 1) + [True]


def test_an_offset_inside_a_character_backs_up_to_its_start(direct, home):
    make(home, {"f": "a日b"})
    page = direct.read("f", offset_bytes=3)
    assert (page.offset_bytes, page.content) == (1, "日b")


def test_bytes_that_are_not_utf8_are_kept(direct, home):
    make(home, {"f": b"caf\xe9\n"})
    page = direct.read("f")
    assert (page.content, page.exact_bytes) == ("caf\ufffd\n", b"caf\xe9\n")


@pytest.mark.parametrize(
    ("start", "end", "content"),
    [(2, 3, "b\nc\n"), (None, 1, "a\n"), (4, None, "d"), (3, 99, "c\nd"), (9, None, "")],
)
def test_line_ranges(direct, home, start, end, content):
    make(home, {"f": "a\nb\nc\nd"})
    page = direct.read("f", start_line=start, end_line=end)
    assert (page.content, page.truncated) == (content, False)


@pytest.mark.parametrize(
    "options", [{"start_line": 3, "end_line": 2}, {"start_line": 1, "offset_bytes": 1}]
)
def test_a_range_that_makes_no_sense(direct, home, options):
    make(home, {"f": "a\n"})
    assert failure(direct.read, "f", **options).code == "USAGE"


def test_the_whole_files_hash_is_remembered_under_its_real_path(direct, home):
    make(home, {"f": "a\nb\n"})
    (home / "link").symlink_to("f")
    digest = hashlib.sha256(b"a\nb\n").hexdigest()
    assert direct.read("~/link", end_line=1).sha256 == digest
    assert direct._known_hashes.recall(str(home / "f")) == digest

    (home / "f").write_bytes(b"x" * ((4 << 20) + 1))
    assert direct.read("f").sha256 is None
    assert direct._known_hashes.recall(str(home / "f")) is None


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"\x89PNG\r\n\x1a\n\0\0", "binary"), ("a\nb".encode("utf-16"), "UTF-16")],
)
def test_a_binary_file_is_named_as_such(direct, home, data, words):
    make(home, {"f": data})
    for error in failure(direct.read, "f", end_line=1), failure(direct.grep, "a", "f"):
        assert error.code == "BINARY_FILE"
        assert words in error.message


def test_special_files_are_refused_and_never_opened(direct, home, monkeypatch):
    os.mkfifo(home / "fifo")
    monkeypatch.chdir(home)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    for path, kind in {"fifo": "FIFO", "socket": "socket", "/dev/zero": "device"}.items():
        assert kind in failure(direct.read, path).message
        assert kind in failure(direct.grep, "a", path).message
        assert direct.ls(path).entries[0].type == "other"
    assert "directory" in failure(direct.read, "~").message
    assert direct.grep("a", "~").matches == []


@pytest.mark.skipif(not os.path.exists("/proc/meminfo"), reason="there is no /proc")
def test_a_file_that_claims_to_be_empty(direct):
    assert "MemFree" in direct.read("/proc/meminfo").content


def test_a_missing_path(direct):
    for action in direct.read, direct.ls, lambda path: direct.grep("a", path):
        assert failure(action, "nothing").code == "NOT_FOUND"


TREE = {"a/x.py": "", "a/b/y.py": "", "a.txt": "12", ".hidden/z.py": "", "new\nline": ""}


@pytest.mark.parametrize(
    ("options", "paths"),
    [
        ({}, ["a", "a.txt", "new\nline"]),
        ({"depth": 2}, ["a", "a/b", "a/x.py", "a.txt", "new\nline"]),
        ({"depth": 5, "glob": "*.py"}, ["a/b/y.py", "a/x.py"]),
        ({"depth": 5, "glob": "a/**/x.py"}, ["a/x.py"]),
        ({"depth": 5, "glob": "{x,z}.{py,c}", "include_hidden": True}, [".hidden/z.py", "a/x.py"]),
    ],
)
def test_ls(direct, home, options, paths):
    make(home, TREE)
    assert [entry.path for entry in direct.ls(**options).entries] == paths


def test_ls_goes_on_from_its_cursor_and_does_not_enter_links(direct, home):
    make(home, {**TREE, os.fsdecode(b"bad\xff"): ""})
    (home / "a/loop").symlink_to("..")
    whole = direct.ls(depth=5).entries
    found, cursor = [], None
    for _ in whole:
        page = direct.ls(depth=5, max_entries=1, cursor=cursor)
        found, cursor = found + page.entries, page.next_cursor
    assert (found, cursor, len(whole)) == (whole, None, 8)
    assert [entry.target for entry in whole if entry.type == "symlink"] == [".."]
