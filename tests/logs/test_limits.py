"""The stated limits of a log that test_command.py does not reach, under a cap on memory and CPU."""

import gzip
import os

from node_agent.jobs.log import layout, reading
from node_agent.jobs.log.events import EventWriter
from node_agent.jobs.log.stream import Stream
from tests.support.capped import capped

MIB = 1 << 20


def test_a_followed_line_larger_than_memory_comes_in_pieces(tmp_path):
    log = tmp_path / "log"
    log.touch()

    def follow():
        stream = Stream(str(log), False)
        stream.start_before_last(0)
        with open(log, "ab") as file:
            file.writelines([*[b"x" * MIB] * 48, b"\n"])
        return [len(line) for lines in iter(stream.read, None) for line in lines]

    sizes = capped(16 * MIB, follow)
    assert (sum(sizes), max(sizes)) == (48 * MIB, 256 << 10)


def test_errors_are_sought_in_the_last_4_mib_of_a_log_with_no_events(tmp_path):
    with open(tmp_path / "log", "wb") as log:
        log.seek(5 << 30)
        log.write(b"\nERROR too early\nfine\nERROR in time\n")
        log.write(b"x" * (4 * MIB - len(b"ne\nERROR in time\n") - 1) + b"\n")
    events, is_cut = capped(32 * MIB, lambda: reading.events_page(log.name, 10))
    assert ([event.msg for event in events], is_cut) == (["ERROR in time"], True)


def test_events_rotate_at_32_mib(tmp_path):
    (tmp_path / "log").touch()
    log = str(tmp_path / "log")

    def record(*findings):
        capped(8 * MIB, lambda: EventWriter(log).record(list(findings)))
        return layout.archive_numbers(log)

    record()
    os.truncate(layout.events_path(log), 32 * MIB - 1)
    assert (record(), record(("error", "the last", "key"))) == ([], [1])
    with gzip.open(layout.archive_path(log, 1)) as archive:
        assert b"the last" in archive.read()[32 * MIB - 1 :]
