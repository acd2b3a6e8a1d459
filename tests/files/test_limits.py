"""Each stated limit, with both ends under a cap on memory and on CPU time."""

import gzip
import hashlib
import os

import pytest

from tests.files.trees import failure, make
from tests.support.capped import MEMORY_CAP, capped_ctl


@pytest.fixture
def capped(local):
    return lambda *arguments: capped_ctl(local, "--json", *arguments).json


def test_a_page_of_a_5_gb_file(local, capped):
    with open(local.home / "huge", "wb") as file:
        file.seek(5 << 30)
        file.write(b"x" * (2 << 20))
    page = capped("read", "huge", "--offset-bytes", 5 << 30, "--max-bytes", 1 << 20)
    assert (len(page["content"]), page["next_offset_bytes"]) == (1 << 20, (5 << 30) + (1 << 20))


def test_grep_of_one_compressed_line_larger_than_memory(local, capped):
    local.write("bomb.gz", gzip.compress(b"x" * (1 << 20)) * 128 + gzip.compress(b"needle"))
    (match,) = capped("grep", "needle", "bomb.gz")["matches"]
    assert (match["line"], match["text"][-7:]) == (1, "xneedle")


def test_the_largest_grep_is_cut_to_a_bounded_reply(local, capped):
    local.write("f", ("😀" * 600 + "\n") * 3000)
    reply = capped("grep", ".", "f", "-m", 2000, "-C", 10)
    lines = [line for m in reply["matches"] for line in (m["text"], *m["before"], *m["after"])]
    assert 1_000_000 < sum(map(len, lines)) < 1_100_000
    assert reply["truncated"]


def test_a_hash_is_given_up_to_4_mib(local, capped):
    file = local.write("f", "x" * (4 << 20))
    assert capped("read", "f")["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    local.write("f", "x", append=True)
    assert capped("read", "f")["sha256"] is None


def test_the_longest_pattern_and_the_widest_glob(local, capped):
    local.write("tree/f99", "x" * (16 << 10))
    glob = f"f{{{','.join(map(str, range(100)))}}}".rjust(1024, "*")
    (match,) = capped("grep", "x" * (16 << 10), "tree", "--glob", glob)["matches"]
    assert match["path"].endswith("f99") and match["text"] == "x" * 500 + "[…]"


def test_the_largest_listing(local, capped):
    make(local.home / "many", dict.fromkeys(map(str, range(5001)), ""))
    reply = capped("ls", "many", "--max-entries", 5000)
    assert (len(reply["entries"]), reply["truncated"]) == (5000, True)


@pytest.mark.parametrize("verb", ["push", "pull"])
def test_a_copy_larger_than_memory(local, capped, verb):
    size = MEMORY_CAP + (32 << 20)
    os.truncate(local.write("big", b""), size)
    assert capped(verb, "big", "copy")["bytes_sent"] == size
    assert (local.home / "copy").stat().st_size == size


def test_requests_past_a_limit_are_refused(local_client):
    read, ls, grep = local_client.read, local_client.ls, local_client.grep
    errors = [
        failure(read, "f", max_bytes=(1 << 20) + 1),
        failure(read, "f", offset_bytes=-1),
        failure(ls, depth=6),
        failure(ls, max_entries=5001),
        failure(ls, glob="x" * 1025),
        failure(ls, glob="{a,b}" * 200),
        failure(grep, "x" * (16 << 10) + "x", "~"),
        failure(grep, "x", "~", glob="{a,b}" * 200),
        failure(grep, "x", "~", context_lines=11),
        failure(grep, "x", "~", max_matches=2001),
        failure(grep, "x", "~", timeout_seconds=301),
    ]
    assert [error.exit_code for error in errors] == [64] * len(errors)
