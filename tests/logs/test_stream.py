import os
import random
from itertools import islice

import pytest

from node_agent.jobs.log import stream
from node_agent.jobs.log.stream import Stream


class Reader:
    """Reads as after a dropped link each time: with a new stream, from the last places."""

    def __init__(self, path, lines=1000, only_errors=False):
        self.path, self.only_errors = str(path), only_errors
        first = Stream(self.path, only_errors)
        first.start_before_last(lines)
        self.places = first.places()
        first.close()

    def read(self, final=False):
        lines = []
        while True:
            again = Stream(self.path, self.only_errors)
            self.complete = again.resume(self.places)
            new = next(again.rest(), None) if final else again.read()
            self.places, self.unfinished = again.places(), again.unfinished
            again.close()
            if new is None:
                return lines
            lines += new


@pytest.fixture
def log(tmp_path):
    (tmp_path / "job.log").touch()
    return tmp_path / "job.log"


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


@pytest.mark.parametrize(("count", "lines"), [(0, []), (2, ["b", "c"]), (9, ["a", "b", "c"])])
def test_it_starts_some_lines_back(log, count, lines):
    append(log, b"a\nb\nc\nhalf")
    reader = Reader(log, count)
    assert (reader.read(), reader.unfinished) == (lines, "half")
    assert (reader.read(final=True), reader.read(final=True)) == (["half"], [])


@pytest.mark.parametrize("seed", range(3))
def test_output_cut_anywhere_loses_and_repeats_nothing(log, seed):
    shown_as = {
        b"same\n": "same",
        b"\n": "",
        "\x1b[1m日本\x1b[0m\r\n".encode(): "日本",
        b"\r1%\r2%\n": "2%",
        b"\rinner 1\x1b[A\n\rinner 2\n": "inner 2",
        b"x" * 2000 + b"\n": "x" * 2000,
    }
    rng = random.Random(seed)
    pieces = rng.choices(list(shown_as), weights=[9, 9, 9, 9, 9, 1], k=100)
    raw, reader, lines = b"".join(pieces), Reader(log), []
    while raw:
        size = rng.choice([1, 2, 5, 60])
        append(log, raw[:size])
        raw = raw[size:]
        lines += reader.read()
    assert lines == [shown_as[piece] for piece in pieces]


def test_a_line_without_end_comes_in_pieces_of_whole_characters(log):
    reader = Reader(log)
    append(log, "日".encode() * 200_000 + b"\n")
    lines = reader.read()
    assert (len(lines), "".join(lines)) == (3, "日" * 200_000)


def test_a_bar_that_never_ends_its_line_is_not_read_again_and_again(log):
    reader = Reader(log)
    append(log, b"".join(b"\rstep %d" % step for step in range(100_000)))
    assert (reader.read(), reader.unfinished) == ([], "step 99999")
    assert log.stat().st_size - reader.places[0].offset < stream.CHUNK_BYTES // 4


def test_truncation_while_away(log):
    append(log, b"old\n")
    reader = Reader(log, 0)
    log.write_bytes(b"new and longer\n")
    assert reader.read() == ["new and longer"]


def test_rotation_while_away(log):
    append(log, b"seen\n")
    reader = Reader(log, 0)
    append(log, b"one\n")
    os.rename(log, f"{log}.1")
    append(log, b"two\n")
    assert reader.read() == ["one", "two"]
    append(f"{log}.1", b"three\n")
    assert (reader.read(), reader.complete) == (["three"], True)


def test_a_log_that_has_gone_is_reported(log):
    reader = Reader(log)
    log.unlink()
    assert (reader.read(), reader.complete) == ([], False)


def test_the_rest_ends_even_if_something_writes_on(log):
    append(log, b"last\n")
    lines, following = [], Stream(str(log), False)
    for new in islice(following.rest(), 5):
        lines += new
        append(log, b"more\n")
    following.close()
    assert lines == ["last"]


def test_only_errors(log):
    append(log, b"fine\nValueError: bad\nfine\n")
    assert Reader(log, only_errors=True).read() == ["ValueError: bad"]
