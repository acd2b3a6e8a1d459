"""The journal under faults and crowds, in this process: each change once, or else a gap."""

import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from controller import OrcaError
from controller.fleet.cursors import Cursor
from node_agent.events import journal as journals
from node_agent.events import masking, places, recording
from node_agent.events.reading import Reader
from node_agent.events.rows import Subject
from node_agent.protocol.events import Page, Position, ReadEvents
from node_agent.protocol.jobs import FailedStage, JobStatus
from node_agent.protocol.queue import SweepCounts
from node_agent.system.store import disk, locks
from tests.support import outside
from tests.support.in_process import InProcess

LONG_AGO = "2020-01-01T00:00:00Z"


@pytest.fixture
def journal(tmp_path):
    with outside.environment({"HOME": str(tmp_path), "ORCA_HOST_ID": "here"}):
        yield places.everywhere()[0]


def record(journal, name, state, lock_seconds=30, **fields):
    def look():
        return JobStatus(node="", session=name, job_id=name, state=state, **fields)

    return recording.record(Subject(journal, name, look), lock_seconds)


def read(journal, position=None):
    """Ask the node's handler. Return each event's session and kind, and the position after them."""
    pages, after = [], {places.name_of(journal): position} if position else {}
    InProcess().call(
        ReadEvents(after=after),
        lambda frame: pages.append(msgspec.msgpack.decode(frame.body, type=Page)),
    )
    told = [(event.session, event.kind) for page in pages for event, _ in page.events]
    return told, pages[-1].end


def no_space(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_crowd_that_sees_the_same_changes_writes_each_once(journal):
    for state in ("queued", "running", "failed"):
        with ThreadPoolExecutor(8) as pool:
            names = [name for name in "abc" for _ in range(8)]
            assert all(pool.map(record, [journal] * 24, names, [state] * 24))

    told, _ = read(journal)
    for name in "abc":
        assert [kind for who, kind in told if who == name] == ["queued", "started", "failed"]


def test_a_sweeps_summary_comes_after_a_point_that_has_yet_to_record_its_end(journal, monkeypatch):
    point = JobStatus(node="", session="sw-1", job_id="sw-1", state="succeeded")
    record(journal, "sw-1", "running")
    subjects = [Subject(journal, "sw-1", lambda: point)]
    monkeypatch.setattr(recording, "_points_of", lambda *_: subjects)

    record(journal, "sw", "succeeded", sweep=SweepCounts(1, 0, 0, 1, 0, 0))

    assert read(journal)[0] == [("sw-1", "started"), ("sw-1", "done"), ("sw", "done")]


def test_a_slow_look_cannot_put_an_old_state_after_a_new_one(journal):
    states = iter(["running", "succeeded"])

    def overtaken():
        row = JobStatus(node="", session="a", job_id="a", state=next(states))
        record(journal, "a", "succeeded")
        return row

    recording.record(Subject(journal, "a", overtaken))

    assert read(journal)[0] == [("a", "done")]


def test_a_line_torn_at_any_byte_gives_a_gap_and_the_change_is_found_again(journal):
    record(journal, "a", "running")
    _, position = read(journal)
    path = Path(journal.path)
    before = path.read_bytes()
    record(journal, "a", "failed")
    line = path.read_bytes().removeprefix(before)

    for length in range(1, len(line)):
        path.write_bytes(before + line[:length])
        assert Reader(journal, position).read() == []
        record(journal, "a", "failed")
        found = [line.event.kind for line in Reader(journal, position).read()]
        assert found == ["gap", "failed"], length


def test_a_reader_hears_of_a_gap_though_the_journal_lost_its_end_and_has_grown_again(journal):
    for name in "abcdef":
        record(journal, name, "running")
    _, position = read(journal)
    path = Path(journal.path)
    path.write_bytes(path.read_bytes().partition(b'"session":"c"')[0])
    for name in "uvwxyz":
        record(journal, name, "running")

    assert read(journal, position)[0] == [(None, "gap"), *((name, "started") for name in "uvwxyz")]


@pytest.mark.parametrize("damaged", [2, 3])
def test_a_damaged_line_is_a_gap(journal, damaged):
    for name in "abc":
        record(journal, name, "running")
    lines = Path(journal.path).read_bytes().splitlines(keepends=True)
    lines[damaged] = b"\0" * 40 + b"\n"
    Path(journal.path).write_bytes(b"".join(lines))

    expected = [(name, "started") for name in "abc"]
    expected[damaged - 1] = (None, "gap")
    assert read(journal)[0] == expected


def test_a_full_disk_raises_nothing_and_is_reported_during_and_after(journal, monkeypatch):
    record(journal, "a", "queued")
    _, position = read(journal)
    with monkeypatch.context() as full:
        full.setattr(disk, "write", no_space)
        assert not record(journal, "a", "running")
        assert read(journal, position) == ([(None, "gap")], position)

    record(journal, "a", "succeeded")
    told, position = read(journal, position)
    assert told == [(None, "gap"), ("a", "done")]
    assert read(journal, position)[0] == []


def test_a_frozen_holder_of_the_lock_costs_a_gap_and_not_the_job(journal):
    with locks.locked(f"{journal.directory}/lock", 1):
        assert not record(journal, "a", "running", lock_seconds=0)

    assert read(journal)[0] == [(None, "gap")]


@pytest.mark.parametrize("fault", ["deleted", "header", "backup"])
def test_a_journal_that_is_not_the_one_that_was_read_is_a_gap(journal, fault):
    record(journal, "a", "queued")
    path = Path(journal.path)
    backup = path.read_bytes()
    for state in ("running", "failed"):
        record(journal, "a", state)
    _, position = read(journal)
    if fault == "deleted":
        shutil.rmtree(path.parent.parent)
    else:
        path.write_bytes(backup if fault == "backup" else b"\0" + backup)

    told, position = read(journal, position)
    assert set(told) == {(None, "gap")}
    record(journal, "b", "running")
    assert read(journal, position)[0] == [("b", "started")]


def test_a_full_journal_drops_old_events_but_repeats_none(journal, monkeypatch):
    monkeypatch.setattr(journals, "MAX_BYTES", 8000)
    monkeypatch.setattr(journals, "_KEPT_OTHER_MARKS", 10)
    record(journal, "old", "failed", finished_at=LONG_AGO)
    record(journal, "long", "running")
    _, left_behind = read(journal)
    keeping_up, followed = Reader(journal, left_behind), []

    for number in range(300):
        record(journal, f"job{number}", "succeeded")
        followed += [line.event.session for line in keeping_up.read()]
        assert Path(journal.path).stat().st_size <= 8000
    record(journal, "old", "failed", finished_at=LONG_AGO)
    record(journal, "long", "running")

    assert followed == [f"job{number}" for number in range(300)]
    assert keeping_up.read() == []
    (gap, *kept), _ = read(journal, left_behind)
    assert gap == (None, "gap")
    assert kept == [(f"job{number}", "done") for number in range(300 - len(kept), 300)]


def test_the_journal_of_a_later_release_is_left_as_it_is(journal):
    read(journal)
    later = json.dumps({"version": 2, "epoch": []}) + "\nanything"
    Path(journal.path).write_text(later)

    assert not record(journal, "a", "running")
    with pytest.raises(OrcaError, match="later release"):
        read(journal)
    assert Path(journal.path).read_text() == later


def test_no_command_is_quoted(journal):
    stage = FailedStage(1, "fetch --with hunter2hunter2", 22)
    record(journal, "a", "succeeded", failed_stage=stage)

    assert "stage 1 of a pipeline failed with exit code 22" in Path(journal.path).read_text()
    assert "hunter2" not in Path(journal.path).read_text()


@pytest.mark.parametrize(
    "text",
    [
        "Allow Bash: export HF_TOKEN=hunter2hunter2",
        'curl -H "Authorization: Bearer hunter2hunter2" x',
        "login --api-key hunter2hunter2",
        "psql postgres://me:hunter2hunter2@db",
        "x" * 280 + " PASSWORD=hunter2hunter2hunter2",
        "\x1b]0;title\x07TOKEN=hunt\x1b[0mer2hunter2\r\n\x9b" + "y " * 100_000,
    ],
    ids=range(6),
)
def test_text_becomes_one_short_inert_line_without_secrets(text):
    line = masking.one_line(text)

    assert "hunt" not in line and "[hidden]" in line
    assert line.isprintable() and len(line) <= masking.MAX_CHARACTERS


def test_a_cursor_survives_being_text_and_a_wrong_one_is_refused():
    cursor = Cursor("now")
    assert cursor.advance("0123abcd", Position("abcdef", 7))
    assert not cursor.advance("0123abcd", Position("abcdef", 7))
    assert vars(Cursor(str(cursor))) == vars(cursor)
    text = str(cursor)
    mistyped = [text.replace(".7_", ".77_"), text.replace("0123", "0124"), text[:-1], f"{text}x"]
    for wrong in ("", "null", "yesterday", "12", "0123abcd.abcdef." + "9" * 30, *mistyped):
        with pytest.raises(OrcaError, match="is not a cursor"):
            Cursor(wrong)
