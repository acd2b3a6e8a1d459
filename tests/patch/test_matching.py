"""What an update does to a file's bytes, and what it says when it cannot."""

import shutil
import subprocess

import pytest

from tests.patch.helpers import envelope, update

BOM = b"\xef\xbb\xbf"
SOURCE = b"".join(
    b"def step_%d(value):\n    total = value * %d\n    return total\n\n" % (n, n) for n in range(50)
)


@pytest.mark.parametrize(
    ("before", "hunk", "after"),
    [
        (b"a\r\nb\nc\rd\n", ["-b", "+B", " c"], b"a\r\nB\r\nc\rd\n"),
        (b"a\nb", ["-a", "+A"], b"A\nb\n"),
        (b"  a \t\nb\n", [" a", "-b", "+B"], b"  a \t\nB\n"),
        (BOM + b"a\r\nb\r\n", ["-a", "+A"], BOM + b"A\r\nb\r\n"),
        (BOM + b"a\nb\n", ["-\ufeffa", "+\ufeffA"], BOM + b"A\nb\n"),
        (BOM + b"a\nb\n", ["+first", " a"], BOM + b"first\na\nb\n"),
        (BOM + b"a\nb\n", ["@@ a", "-b", "+B"], BOM + b"a\nB\n"),
        (b"a\n", ["-a"], b""),
        (b"", ["+a"], b"a\n"),
    ],
)
def test_endings_context_and_the_bom_keep_their_bytes(tree, before, hunk, after):
    tree.fill({"f": before})
    assert tree.patch(update("f", *hunk)).state == "applied"
    assert tree.files() == {"f": after}


@pytest.mark.parametrize(
    ("before", "hunk", "match", "words"),
    [
        (b"x\na \n", ["-a", "+b"], (2, 2, []), "trailing whitespace"),
        (b"x\n\ta\n", ["-a", "+b"], (2, 3, []), "leading and trailing"),
        ("a \u2013 b\n".encode(), ["-a - b", "+b"], (1, 4, []), "typographic"),
        (b"a\nx\na\na\n", ["-a", "+b"], (1, 1, [3, 4]), "ambiguous"),
        (b"a\nx\n", ["@@ a", "+b"], (3, 1, []), "end of the file"),
    ],
)
def test_a_doubtful_match_is_reported_and_strict_refuses_it(tree, before, hunk, match, words):
    tree.fill({"f": before})
    conflict = tree.refusal(update("f", *hunk), strict=True)
    assert (conflict.code, conflict.hunk, conflict.patch_line) == ("PATCH_NOT_STRICT", 1, 3)
    result = tree.patch(update("f", *hunk))
    (found,), (warning,) = result.files[0].matches, result.warnings
    assert (found.line, found.level, found.also_matches_lines) == match
    assert words in warning and words in conflict.message


def test_an_anchor_right_above_the_match_satisfies_strict(tree):
    tree.fill({"f": b"one:\n  x\ntwo:\n  x\n"})
    assert tree.patch(update("f", "@@ one:", "-  x", "+  y"), strict=True).warnings == []
    assert tree.files() == {"f": b"one:\n  y\ntwo:\n  x\n"}


def test_a_conflict_shows_the_closest_passage(tree):
    tree.fill({"f": SOURCE})
    quoted = ["def step_31(value):", "    total = value + 31", "    return total"]
    first = ["@@", "-def step_2(value):", "+def two(value):"]
    conflict = tree.refusal(update("f", *first, "@@", *(f"-{line}" for line in quoted), "+pass"))
    assert (conflict.code, conflict.hunk, conflict.patch_line) == ("PATCH_NO_MATCH", 2, 6)
    assert conflict.expected == quoted and not conflict.seems_applied
    assert conflict.closest.line == 125 and 0.9 < conflict.closest.similarity < 1
    assert conflict.closest.lines == SOURCE.decode().split("\n")[124:127]


@pytest.mark.parametrize(
    "section",
    [
        ["*** Update File: f", " a", "-b", "+B"],
        ["*** Update File: f", " a", "-b", " c"],
        ["*** Update File: f", "*** Move to: g", " a"],
        ["*** Add File: g", "+new"],
        ["*** Delete File: f"],
    ],
)
def test_a_second_application_is_recognised(tree, section):
    tree.fill({"f": b"a\nb\nc\n"})
    assert tree.patch(envelope(*section)).state == "applied"
    conflict = tree.refusal(envelope(*section))
    assert conflict.seems_applied and "applied already" in conflict.message


@pytest.mark.parametrize(
    ("hunks", "words"),
    [
        (["-c", "@@", "-a"], "only at line 1"),
        (["-a", "*** End of File"], "End of File"),
        (["@@ -1,2 +1,2 @@", "-a"], "never a range"),
    ],
)
def test_common_mistakes_are_named(tree, hunks, words):
    tree.fill({"f": b"a\nb\nc\n"})
    conflict = tree.refusal(update("f", *hunks))
    assert words in conflict.message + conflict.hint


def test_text_that_is_not_utf8_is_refused_with_its_line(tree):
    tree.fill({"f": SOURCE * 20 + b"caf\xe9\n"})
    assert "line 4001 is not UTF-8" in tree.refusal(update("f", "+x")).message


def test_every_files_conflict_comes_at_once(tree):
    tree.fill({"a": b"a\n", "b": b"b\n"})
    result = tree.patch(
        envelope("*** Update File: a", "-x", "*** Update File: b", "-b", "*** Delete File: c")
    )
    assert [(c.path, c.patch_line) for c in result.conflicts] == [("a", 3), ("c", 6)]
    assert tree.files() == {"a": b"a\n", "b": b"b\n"}


def test_a_patch_that_changes_nothing_says_so(tree, backups):
    tree.fill({"f": b"a\n"})
    result = tree.patch(update("f", "-a", "+a"))
    assert (result.state, result.exit_code(), backups.exists()) == ("unchanged", 0, False)


@pytest.mark.skipif(not shutil.which("patch"), reason="patch is not installed")
def test_the_diff_suits_the_patch_program_too(tree):
    tree.fill({"f": SOURCE.rstrip()})
    result = tree.patch(update("f", "-def step_7(value):", "+def seven():"), dry_run=True)
    subprocess.run(["patch", "-sp1"], input=result.diff.encode(), cwd=tree.root, check=True)
    assert tree.files() == {"f": SOURCE.replace(b"step_7(value)", b"seven()")[:-1]}
