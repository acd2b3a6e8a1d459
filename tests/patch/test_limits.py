"""Every stated limit, at its value and just past it, under a cap on memory and processor time."""

import os

import pytest

from node_agent.patch import plan
from node_agent.patch.diff import MAX_DIFF_BYTES
from node_agent.protocol import patch as limits
from node_agent.protocol.errors import OrcaError
from tests.patch.helpers import envelope, update
from tests.support.capped import capped

MIB = 1 << 20


def of_bytes(count):
    return update("f", "+" + "x" * (count - len(update("f", "+"))))


def of_lines(count):
    return update("f", *[" a"] * (count - 4), "+b")


def of_sections(count):
    return envelope(*(f"*** Add File: n{number}" for number in range(count)))


def of_hunks(count):
    return update("f", *["@@\n-a\n+b"] * count)


@pytest.mark.parametrize(
    ("make", "limit", "words"),
    [
        (of_bytes, limits.MAX_PATCH_BYTES, "16 MiB"),
        (of_lines, limits.MAX_PATCH_LINES, "500,000 lines"),
        (of_sections, limits.MAX_SECTIONS, "10,000 sections"),
        (of_hunks, limits.MAX_HUNKS, "50,000 hunks"),
    ],
)
def test_limits_on_the_patch(tree, make, limit, words):
    tree.fill({"f": b"a\n" * limits.MAX_PATCH_LINES})
    at, past = make(limit), make(limit + 1)
    assert capped(256 * MIB, lambda: tree.patch(at, dry_run=True).state) == "clean"
    refusal = capped(64 * MIB, lambda: tree.patch(past))
    assert refusal.startswith("TOO_LARGE") and words in refusal


def sparse(path, size):
    with open(path, "wb") as file:
        file.write(b"a\n")
        for offset in range(size - 1, 2, -MIB)[:200]:
            file.seek(offset)
            file.write(b"\n")


def test_the_limit_on_a_file(tree):
    limit = limits.MAX_FILE_BYTES
    for size in (limit + 1, 50 << 30):
        sparse(tree / "f", size)
        assert "larger than 128 MiB" in capped(8 * MIB, lambda: tree.patch(update("f", "-a")))
    sparse(tree / "f", limit)
    assert capped(6 * limit, lambda: tree.patch(update("f", "-a"), dry_run=True).state) == "clean"
    assert "would be larger" in capped(6 * limit, lambda: tree.patch(update("f", "+b")))


def test_the_limit_on_all_files_together(tree):
    names = [f"f{number}" for number in range(40)]
    for name in names:
        sparse(tree / name, limits.MAX_FILE_BYTES)
    text = envelope(*(f"*** Delete File: {name}" for name in names))
    assert "more than 256 MiB" in capped(8 * MIB, lambda: tree.patch(text))
    assert len(os.listdir(tree.root)) == len(names)


def test_the_limit_on_planning_time(tree, monkeypatch):
    tree.fill({"f": b"a\n"})
    monkeypatch.setattr(plan, "MAX_PLANNING_SECONDS", -1)
    with pytest.raises(OrcaError, match="took more than"):
        tree.patch(update("f", "-a"))


@pytest.mark.parametrize(
    "line",
    [b"\n", b"  text \r\n", "\u201c\U0001f40b\u201d and some plain text\n".encode(), b"long"],
    ids=["empty lines", "crlf", "wide characters", "one line"],
)
def test_a_miss_takes_at_most_six_times_the_file_and_gives_a_bounded_reply(tree, line):
    size = 6 * MIB
    tree.fill({"f": line * (size // len(line))})
    text = update("f", *["-long text" * 100] * 200)
    (conflict,) = capped(6 * size, lambda: tree.patch(text)).conflicts
    assert conflict.code == "PATCH_NO_MATCH" and len(repr(conflict)) < 64_000


def test_a_long_diff_is_cut_at_a_line_and_says_so(tree):
    text = envelope("*** Add File: f", *["+" + "\xe9" * 500] * 5000)
    result = capped(64 * MIB, lambda: tree.patch(text, dry_run=True))
    assert result.diff_truncated and "the diff is cut" in result.warnings[0]
    assert result.diff.endswith("\n") and len(result.diff.encode()) <= MAX_DIFF_BYTES


def test_conflicts_and_warnings_are_bounded(tree):
    missing = tree.patch(envelope(*(f"*** Delete File: {number}" for number in range(500))))
    assert len(missing.conflicts) == 20 and "stopped at 20" in missing.error.message
    tree.fill({"f": b"a\n" * 1000})
    assert tree.patch(of_hunks(500)).warnings[100:] == [
        "400 more warnings: see `matches` of each file"
    ]


def test_the_limit_on_an_id(tree):
    tree.fill({"f": b"a\n"})

    def apply(length):
        return capped(32 * MIB, lambda: tree.patch(update("f", "+b"), patch_id="x" * length).state)

    assert (apply(128), apply(129)[:5]) == ("applied", "USAGE")
