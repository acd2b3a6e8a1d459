import errno
import gzip
import os
import tracemalloc

import pytest

from node_agent.jobs.log import events, follower, progress, reading
from node_agent.jobs.log.follower import Follower
from node_agent.protocol.logs import Latest
from node_agent.system.store import disk

STARTED = b"[remote-fleet] started_at=x job_id=j session=s workdir=/\n"
FINISHED = b"[remote-fleet] finished_at=x exit_code=0\n"


class Log:
    def __init__(self, directory):
        self.path = str(directory / "job.log")
        self.orca = directory / "job.log.orca"
        self.fd = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.follower = Follower(self.path, 0)

    def write(self, data):
        os.write(self.fd, data)
        mirrored = self.follower.poll()
        while self.follower.behind:
            self.follower.poll()
        return mirrored

    def events(self, limit=100):
        return [(e.level, e.msg, e.repeat) for e in reading.events(self.path, limit)]


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "RING_INTERVAL_SECONDS", 0)
    log = Log(tmp_path)
    yield log
    log.follower.close()
    os.close(log.fd)


def test_a_bar_is_in_the_ring_before_any_newline(log):
    assert log.write(b"start\n\r 1%\r 2%") == b"start\n\r 1%\r 2%"
    assert reading.tail(log.path, 10) == (["start", " 2%"], "ring")


def test_the_ring_keeps_the_last_2000_lines(log):
    log.write(b"".join(b"line %d\n" % n for n in range(300_000)))
    expected = [f"line {n}" for n in range(298_000, 300_000)]
    assert (log.orca / "tail.ring").read_text().splitlines() == expected
    assert reading.tail(log.path, 5000) == (expected, "ring")


def test_an_idle_poll_writes_nothing(log, monkeypatch):
    log.write(b"one\n")
    monkeypatch.setattr(disk, "create", lambda *_: pytest.fail("it wrote"))
    assert log.follower.poll() == b""
    monkeypatch.undo()


def test_a_stale_ring_is_not_believed(log):
    log.write(b"one\n")
    os.write(log.fd, b"two\n")
    assert reading.tail(log.path, 10) == (["one", "two"], "log")


def test_the_tail_of_a_huge_log_with_no_ring(tmp_path):
    with open(tmp_path / "log", "wb") as file:
        file.seek(5 << 30)
        file.write(b"\none\ntwo\n")
    assert reading.tail(str(tmp_path / "log"), 10) == (["one", "two"], "log")


def test_truncation_is_seen_even_if_the_log_has_grown_back(log):
    log.write(b"old\n")
    os.truncate(log.path, 0)
    log.write(b"new and longer\n")
    assert reading.tail(log.path, 10) == (["old", "new and longer"], "ring")


def test_after_rotation_both_files_are_followed(log):
    log.write(b"one\n")
    os.rename(log.path, log.path + ".1")
    log.write(b"two\n")
    with open(log.path, "wb") as file:
        file.write(b"three\n")
    log.follower.poll()
    log.write(b"four\n")
    assert reading.tail(log.path, 10) == (["one", "two", "three", "four"], "ring")


def test_the_ring_outlives_a_deleted_log(log):
    os.unlink(log.path)
    log.write(b"still here\n")
    assert reading.tail(log.path, 10) == (["still here"], "ring")


def test_a_full_disk_is_survived(log, monkeypatch):
    refused = []

    def full(fd, data):
        refused.append(data)
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch:
        patch.setattr(disk, "write", full)
        log.write(b"ERROR one\n")
    log.write(b"ERROR two\n")
    assert len(refused) == 2
    assert reading.tail(log.path, 10) == (["ERROR one", "ERROR two"], "ring")
    assert log.events() == [("error", "ERROR two", 1)]


def test_events(log):
    log.write(
        b"val_error: 0.25 errors=0 banana finance loss=0.1\n"
        b"a.py:1: UserWarning: slow\n"
        b"Traceback (most recent call last):\n"
        b'  File "a.py", line 1\n    except ValueError:\nKeyboardInterrupt\n'
        b"\x1b[31mERROR\x1b[0m disk\r\n"
        b"\r1/9 loss=nan\r2/9 loss=nan\r3/9 loss=nan\r\n"
        b"CUDA out of mem"
    )
    log.write(b"ory\n")
    log.write(b"CUDA out of memory\n")
    assert log.events() == [
        ("warning", "a.py:1: UserWarning: slow", 1),
        ("error", "Traceback (most recent call last):", 1),
        ("error", "KeyboardInterrupt", 1),
        ("error", "ERROR disk", 1),
        ("error", "1/9 loss=nan", 3),
        ("error", "CUDA out of memory", 2),
    ]


def test_a_flood_of_warnings_does_not_hide_an_error(log):
    log.write(b"".join(b"WARNING %d\n" % n for n in range(5000)) + b"ValueError: bad\n")
    flood, error = log.events(2)
    assert "too fast" in flood[1]
    assert error == ("error", "ValueError: bad", 1)


def test_events_rotate_into_five_archives(log, monkeypatch):
    monkeypatch.setattr(events, "ROTATE_BYTES", 100)
    for number in range(15):
        log.write(b"ERROR %d\n" % number)
    archives = sorted(log.orca.glob("*.gz"))
    assert [path.name for path in archives] == [f"events-000{n}.ndjson.gz" for n in range(3, 8)]
    assert b"ERROR 13" in gzip.decompress(archives[-1].read_bytes())
    assert [message for _, message, _ in log.events(2)] == ["ERROR 13", "ERROR 14"]


def test_closing_far_behind_still_records_the_end(log, monkeypatch):
    monkeypatch.setattr(follower, "DRAIN_SECONDS", 0)
    os.truncate(log.path, 5 << 30)
    os.write(log.fd, b"\nValueError: last words")
    log.follower.close()
    assert reading.tail(log.path, 1) == (["ValueError: last words"], "ring")
    assert log.events(1) == [("error", "ValueError: last words", 1)]


def test_what_came_after_a_follower_died_is_caught_up(log):
    log.write(b"ERROR seen\n")
    os.write(log.fd, b"CUDA out of memory\n")
    follower.catch_up(log.path)
    assert log.events() == [("error", "ERROR seen", 1), ("error", "CUDA out of memory", 1)]


def test_a_log_that_nobody_followed_still_has_events(tmp_path):
    (tmp_path / "log").write_bytes(b"WARN a\nok\nERROR b\nERROR b")
    found, truncated = reading.events_page(str(tmp_path / "log"), 1)
    assert ([(e.msg, e.repeat) for e in found], truncated) == ([("ERROR b", 2)], True)


@pytest.mark.parametrize(
    ("count", "lines", "truncated"), [(0, [], True), (1, ["b"], True), (2, ["a", "b"], False)]
)
def test_a_tail_says_whether_there_is_more(log, count, lines, truncated):
    log.write(b"a\nb\n")
    assert reading.tail_page(log.path, count) == (lines, "ring", truncated)


def test_a_log_that_has_gone_is_not_an_empty_one(tmp_path):
    for look in reading.tail_page, reading.events_page:
        with pytest.raises(FileNotFoundError):
            look(str(tmp_path / "log"), 10)


@pytest.mark.parametrize("unit", [b"x", b"ab\n", b"\rbar", b"\x1b[1;1Hab"])
def test_memory_is_bounded(log, unit):
    os.write(log.fd, unit * ((3 << 20) // len(unit)))
    tracemalloc.start()
    log.write(b"")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20


@pytest.mark.parametrize(
    ("output", "percent", "seconds_left"),
    [
        (" 24%|██▍   | 120/500 [00:30<1:01:35,  4.0it/s]", 24, 3695),
        ("epoch 1/3 step 120/500 loss 0.3", 24, None),
        ("Iter [1,000/4,000] eta: 1 day, 0:00:05", 25, 86405),
        ("saved on 12/25 to a/b", None, None),
        ("step 7/0", None, None),
    ],
)
def test_latest(log, output, percent, seconds_left):
    log.write(STARTED + output.encode() + b"\n" + FINISHED)
    assert reading.latest(log.path) == Latest(output, percent, seconds_left)


def test_latest_leaves_out_an_earlier_job(log):
    log.write(STARTED + b"step 1/2\n" + FINISHED + STARTED)
    assert reading.latest(log.path) is None


def test_time_left_comes_from_the_pace_since_a_resume():
    pace = progress.Pace()
    pace.observe(progress.find(["step 400/500"]), now=10)
    pace.observe(progress.find(["step 410/500"]), now=30)
    assert pace.seconds_per_step == 2
