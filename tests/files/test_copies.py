import errno
import os
import random

import pytest

from node_agent.protocol import transfer
from node_agent.protocol.frames import Data
from node_agent.protocol.transfer import CopyBatch, CopyEntry, CopyResult, Want
from node_agent.system.copying import destination
from node_agent.system.store import disk
from tests.files.trees import contents, failure, make

BIG = random.Random(0).randbytes(3 << 20)


@pytest.fixture(params=["push", "pull"])
def copy(request, direct, home, monkeypatch):
    """Both ends share a home, so the same paths do for either direction."""
    monkeypatch.chdir(home)
    return getattr(direct, request.param)


def age(path, seconds):
    modified = path.stat().st_mtime - seconds
    os.utime(path, (modified, modified))


def test_a_tree_arrives_with_modes_times_and_links(copy, home, monkeypatch):
    monkeypatch.setattr(transfer, "BATCH_ENTRIES", 2)
    files = {"run.sh": "#!", "a/b/é 1": "x", "empty": "", os.fsdecode(b"bad\xff"): "y"}
    make(home / "src", {**files, ".git/config": ""})
    (home / "src/run.sh").chmod(0o4751)
    (home / "src/hollow").mkdir(0o750)
    (home / "src/link").symlink_to("/nowhere")
    os.mkfifo(home / "src/fifo")

    result = copy("src", "deep/dst")

    there = home / "deep/dst"
    assert (result.copied, result.skipped_count, result.destination) == (5, 1, str(there))
    assert contents(there) == files
    assert [(there / name).stat().st_mode & 0o7777 for name in ("run.sh", "hollow")] == [
        0o751,
        0o750,
    ]
    assert (there / "empty").stat().st_mtime_ns == (home / "src/empty").stat().st_mtime_ns
    assert os.readlink(there / "link") == "/nowhere"


def test_only_what_changed_is_sent_and_nothing_is_deleted(copy, home):
    make(home / "src", {"same": "1", "edited": "1", "big": BIG, "touched": BIG, "mode": "1"})
    copy("src", "dst")
    make(home, {"dst/extra": "mine"})
    stamp = (home / "src/edited").stat().st_mtime_ns
    make(home / "src", {"edited": "2", "touched": BIG})
    os.utime(home / "src/edited", ns=(stamp, stamp))
    (home / "src/mode").chmod(0o700)

    result = copy("src", "dst")

    assert (result.copied, result.unchanged, result.bytes_sent) == (1, 4, 1)
    assert [(home / "dst" / name).read_text() for name in ("edited", "extra")] == ["2", "mine"]
    assert (home / "dst/mode").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("source", "target", "lands"),
    [
        ("a/src", "there", "there/f"),
        ("a/src", "there/", "there/src/f"),
        ("a/src/", "there/", "there/f"),
        ("a/src/.", "new", "new/f"),
        ("a/src", ".", "src/f"),
        ("~/a/src", "~", "src/f"),
        ("a/src/f", "there", "there/f"),
        ("a/src/f", "new/", "new/f"),
        ("a/src/f", "new", "new"),
    ],
)
def test_where_a_copy_lands_even_when_repeated(copy, home, source, target, lands):
    make(home, {"a/src/f": "x"})
    (home / "there").mkdir()
    assert [copy(source, target).copied for _ in range(2)] == [1, 0]
    assert set(contents(home)) == {"a/src/f", lands}


def test_pull_goes_into_the_current_directory(direct, home, tmp_path, monkeypatch):
    make(home, {"runs/plots/a": "x"})
    monkeypatch.chdir(make(tmp_path / "here", {"mine": ""}))
    direct.pull("runs/plots/")
    assert set(contents(tmp_path / "here")) == {"mine", "plots/a"}
    assert failure(direct.pull, "~").code == "USAGE"


def test_bad_sources_and_destinations_change_nothing(copy, home):
    make(home, {"src/f": "x", "file": "y"})
    os.mkfifo(home / "fifo")
    codes = [
        failure(copy, *paths).code
        for paths in [
            ("nothing", "dst"),
            ("fifo", "dst"),
            ("", "dst"),
            ("src", ""),
            ("src", "file"),
        ]
    ]
    assert codes == ["NOT_FOUND", "USAGE", "USAGE", "USAGE", "COPY_REFUSED"]
    assert contents(home) == {"src/f": "x", "file": "y"}


def test_a_directory_is_not_copied_into_itself(copy, home):
    make(home, {"src/f": "x"})
    assert "into itself" in failure(copy, "src", "src/z").message
    assert contents(home) == {"src/f": "x"}


@pytest.mark.skipif(not os.path.exists("/proc/meminfo"), reason="there is no /proc")
def test_a_file_that_only_claims_to_be_empty_is_not_copied_as_such(copy, home):
    assert failure(copy, "/proc/meminfo", "f").code == "COPY_REFUSED"
    assert contents(home) == {}


def test_a_newer_file_is_kept_unless_told_otherwise(copy, home):
    make(home, {"src/f": "old", "src/same": "=", "src/g": "g", "dst/f": "new", "dst/same": "="})
    age(home / "src/f", 10)
    age(home / "src/same", 10)
    first, second = failure(copy, "src", "dst"), failure(copy, "src", "dst")
    assert (first.exit_code, second.exit_code) == (70, 1)
    assert first.details["failed"] == [{"path": "f", "reason": "is newer at the destination"}]
    assert "--overwrite" in first.hint
    assert (home / "dst/f").read_text() == "new"
    assert copy("src", "dst", overwrite=True).copied == 1
    assert (home / "dst/f").read_text() == "old"


def test_a_file_saved_during_the_copy_is_kept(copy, home, link):
    make(home, {"f": "old"})
    age(home / "f", 10)
    link.on_frame = lambda frame: make(home, {"g": "saved meanwhile"}) and frame
    assert failure(copy, "f", "g").code == "COPY_REFUSED"
    assert contents(home) == {"f": "old", "g": "saved meanwhile"}


@pytest.mark.parametrize("source_changes", [False, True])
def test_a_cut_copy_leaves_the_old_file_and_is_resumed(copy, home, link, source_changes):
    make(home, {"dst/big": "old", "src/big": BIG})
    link.cut_after(2 << 20)
    assert failure(copy, "src", "dst").code == "COPY_PARTIAL"
    assert (home / "dst/big").read_text() == "old"
    if source_changes:
        make(home, {"src/big": BIG[::-1]})

    reports = []
    result = copy("src", "dst", on_progress=reports.append)

    resumed = 0 if source_changes else 2 << 20
    assert (result.bytes_resumed, result.bytes_sent) == (resumed, len(BIG) - resumed)
    assert contents(home / "dst") == contents(home / "src")
    assert (reports[0].done_bytes, reports[-1].done_bytes) == (resumed, len(BIG))
    assert {(report.path, report.total_bytes) for report in reports} == {("big", len(BIG))}


def test_damaged_data_is_never_put_in_place(copy, home, link):
    make(home, {"dst/f": "old!", "src/f": "new"})
    link.on_frame = lambda frame: Data(b"nEw", frame.stream) if frame.data == b"new" else frame
    assert "arrived damaged" in failure(copy, "src", "dst").message
    assert contents(home / "dst") == {"f": "old!"}


@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_a_source_may_grow_while_it_is_copied_but_not_be_rewritten(copy, home, link, mode):
    make(home, {"big": BIG})
    age(home / "big", 10)

    def write_meanwhile(frame):
        if frame.offset:
            with open(home / "big", mode) as file:
                file.write(b"more")
        return frame

    link.on_frame = write_meanwhile
    if mode == "ab":
        copy("big", "dst/big")
        assert (home / "dst/big").read_bytes() == BIG
    else:
        assert "changed while" in failure(copy, "big", "dst/big").message
        assert contents(home / "dst") == {}


def test_a_full_disk_stops_the_copy_and_keeps_the_old_file(copy, home, monkeypatch):
    def full(fd, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    make(home, {"dst/big": "old", "src/big": BIG})
    monkeypatch.setattr(disk, "write", full)
    assert "No space left" in failure(copy, "src", "dst").message
    assert contents(home / "dst") == {"big": "old"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_links_at_the_destination_lead_nowhere(copy, home, overwrite):
    make(home, {"out/f": "keep", "out/hard": "keep", "dst/x": ""})
    (home / "dst/dir").symlink_to("../out")
    (home / "dst/f").symlink_to("../out/f")
    os.link(home / "out/hard", home / "dst/hard")
    make(home / "src", {"dir/f": "new", "dir/g": "new", "f": "new", "hard": "new"})
    assert "symbolic link" in failure(copy, "src", "dst", overwrite=overwrite).message
    assert contents(home / "out") == {"f": "keep", "hard": "keep"}
    assert (home / "dst/f").is_symlink() != overwrite


@pytest.mark.parametrize("path", [b"../out", b"a/../../out", b"/out", b"link/out", b"a\0"])
def test_no_path_from_the_source_leads_outside(home, path):
    entries = [
        CopyEntry(b"link", "symlink", 0, 0, 0, b".."),
        CopyEntry(path, "directory", 0o700, 0, 0),
    ]
    plan = destination.plan(f"{home}/dst", "", CopyBatch(b"", entries, CopyResult(), None), True)
    receiver = destination.Receiver(plan.root, [Want(entry) for entry in entries], True)
    for _ in entries:
        receiver.take(Data(b"", transfer.END))
    assert receiver.result.failed_count == 1
    assert (os.listdir(home), os.listdir(home / "dst")) == (["dst"], ["link"])


def test_a_pull_with_a_glob_leaves_the_rest_behind(direct, home, monkeypatch):
    monkeypatch.setattr(transfer, "BATCH_ENTRIES", 2)
    wanted = {"1/m.json": "1", "2/deep/m.json": "2", "2/plot.png": "3"}
    make(home / "runs", {**wanted, "1/last.pt": "", "3/ckpt.json/last.pt": ""})

    result = direct.pull("runs", home / "here", glob="*.{json,png}")

    assert (contents(home / "here"), result.warnings) == (wanted, [])
    assert not (home / "here/3").exists()
    nothing = direct.pull("runs", home / "here", glob="*.csv")
    assert nothing.warnings == ["no file under runs matches *.csv"]
