import gzip
import random
import re

import pytest

from node_agent.files import search
from tests.files.trees import failure, make


def hits(result):
    return [(m.path.removeprefix(f"{result.path}/"), m.line, m.text) for m in result.matches]


def test_what_is_searched_and_what_is_not(direct, home):
    skipped = [".git/a", "node_modules/a", "x/__pycache__/a", ".venv/a", ".env"]
    make(home, dict.fromkeys(skipped, "hit"))
    make(home, {"a.gz": gzip.compress(b"no\nhit\n"), "b": "hit", "bin": b"hit\0", "c.gz": "hit"})
    result = direct.grep("hit", "~")
    assert hits(result) == [("a.gz", 2, "hit"), ("b", 1, "hit")]
    assert [entry.path for entry in result.skipped] == [f"{home}/c.gz"]
    assert result.binary_count == 1
    assert hits(direct.grep("hit", "~", include_hidden=True, glob="*[va]")) == [(".env", 1, "hit")]
    assert hits(direct.grep("hit", "node_modules")) == [("a", 1, "hit")]


def test_a_file_saved_on_windows_matches_like_any_other(direct, home):
    make(home, {"f": "\ufeffOne\r\none\r\n"})
    assert hits(direct.grep("^one$", "~", ignore_case=True)) == [("f", 1, "One"), ("f", 2, "one")]


def test_patterns(direct, home):
    make(home, {"f": "a(b\n"})
    assert hits(direct.grep("a(b", "~", fixed_string=True)) == [("f", 1, "a(b")]
    assert failure(direct.grep, "a(b", "~").code == "USAGE"
    assert "no [:digit:]" in failure(direct.grep, "[[:digit:]]+", "~").message
    assert failure(direct.grep, "a", "~", cursor="nonsense").code == "USAGE"


def test_a_long_line_is_cut_around_its_match(direct, home):
    make(home, {"f": "x" * 10_000 + "needle" + "y" * 10_000})
    (match,) = direct.grep("needle", "f").matches
    assert re.fullmatch(r"\[…\]x+needley+\[…\]", match.text)
    assert len(match.text) < 510


def test_a_runaway_regex_ends_at_its_timeout_with_what_it_found(direct, home):
    make(home, {"a": "aaa\n", "b": "a" * 80 + "!\n"})
    result = direct.grep("^(a+)+$", "~", timeout_seconds=2)
    assert (hits(result), result.timed_out, result.truncated) == ([("a", 1, "aaa")], True, True)
    assert result.next_cursor.endswith(":b")


@pytest.mark.parametrize("seed", range(3))
def test_paging_across_blocks_and_files_agrees_with_a_plain_search(direct, home, monkeypatch, seed):
    monkeypatch.setattr(search, "_BLOCK_BYTES", 7)
    rng = random.Random(seed)
    files = {name: rng.choices(["ab", "b", "", "cab é"], k=25) for name in ("d/a", "d/b", "e")}
    make(home, {name: "".join(f"{line}\n" for line in lines) for name, lines in files.items()})
    pattern, context = [("ab", 0), ("^a?b$", 2), ("^$", 10)][seed]
    expected = [
        (f"{home}/{name}", at + 1, lines[max(at - context, 0) : at], lines[at + 1 :][:context])
        for name, lines in files.items()
        for at, line in enumerate(lines)
        if re.search(pattern, line)
    ]
    found, cursor = [], None
    while not found or cursor:
        page = direct.grep(pattern, "~", context_lines=context, max_matches=7, cursor=cursor)
        found += [(m.path, m.line, m.before, m.after) for m in page.matches]
        cursor = page.next_cursor
    assert found == expected
