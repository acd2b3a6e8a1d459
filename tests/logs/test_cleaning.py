import random
import unicodedata

import pytest

from node_agent.jobs.log.ring import CUT_MARK, MAX_LINE_BYTES, Ring
from node_agent.system.store.text import printable


def cleaned(*chunks, size=2000):
    ring = Ring(size)
    for chunk in chunks:
        ring.feed(chunk)
        ring.lines()  # Or the chunks would wait, and be cleaned as one.
    return ring.lines()


@pytest.mark.parametrize(
    ("raw", "lines"),
    [
        (b"\x1b[1;31mred\x1b[0m\n", ["red"]),
        (b"\x1b]0;title\x07a\x1b]8;;http://x\x1b\\b\x1b(B\n", ["ab"]),
        (b"\xef\xbb\xbfone\r\ntwo\r\n", ["one", "two"]),
        (b"\r 10%\r 20%\r 30%", [" 30%"]),
        (b"\r 90%\r     \r", [" 90%"]),
        (b"50%\b\b\b60%\n", ["60%"]),
        (b"\router\n\rinner 1\x1b[A\n\rinner 2\x1b[A", ["outer", "inner 2"]),
        (b"\x1b[2J\x1b[1;1Htop\x1b[1Crow\x1b[2;1Hnext", ["top row", "next"]),
        (b"a\na\n\na\nb\n", ["a [repeated 3 times]", "b"]),
        (b"\xff\xfeok \xe6\x97\xa5\n", ["\ufffd\ufffdok 日"]),
        (b"\0" * 100_000 + b"after a hole\n", ["after a hole"]),
        (b"x" * 100_000 + b"\nnext\n", ["x" * MAX_LINE_BYTES + CUT_MARK, "next"]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_lines_are_what_a_terminal_would_show(raw, lines):
    assert cleaned(raw) == lines


def test_printable_keeps_only_text():
    assert printable("a\tb\n\x1b[2Jc\x9b\x07\r\u202e\udc80 é") == "a\tb\nc é"


PIECES = [
    *(b"\n", b"\n", b"\r", b"\r\n", b"\b", b"\0", b"\x07", b" ", b"\t", b"\xff", b"\xc2\x9b"),
    *(b"\x1b", b"\x1b[", b"\x1b[31m", b"\x1b[A", b"\x1b[5;1H", b"\x1b[2K", b"\x1b[3C", b"\x1b[G"),
    *(b"\x1b]0;t\x07", b"\x1b]52;c;", b"same\n", b"same\n", b"word", "日本😀".encode()),
]


@pytest.mark.parametrize("seed", range(4))
def test_any_output_cut_anywhere_gives_the_same_safe_bounded_lines(seed):
    rng = random.Random(seed)
    for _ in range(150):
        pieces = rng.choices(PIECES, k=rng.randrange(120))
        if rng.random() < 0.1:
            long = rng.choice([b"x", b"\rbar 1", "é".encode()]) * 70_000
            pieces.insert(rng.randint(0, len(pieces)), long)
        raw = b"".join(pieces)
        cuts = sorted(rng.choices(range(len(raw) + 1), k=rng.randrange(30)))
        chunks = [raw[a:b] for a, b in zip([0, *cuts], [*cuts, len(raw)], strict=True)]
        size = rng.choice([1, 3, 2000])

        lines = cleaned(*chunks, size=size)

        assert lines == cleaned(raw)[-size:]
        for line in lines:
            assert 0 < len(line.encode()) <= MAX_LINE_BYTES + 40
            assert all(c == "\t" or unicodedata.category(c) != "Cc" for c in line)
