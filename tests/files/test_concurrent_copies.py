"""A push or a pull that is repeated while the first still runs."""

import filecmp
import os
import random

import pytest

from node_agent.system.copying.partial import Partial, partial_path
from node_agent.system.store import disk
from tests.files.trees import make
from tests.support.waiting import wait_until

BIG = random.Random(0).randbytes(3 << 20)


def finish_by_hand(home):
    """Do what the first copy does at its end."""
    partial = home / partial_path(str(home / "copy"))
    partial.write_bytes(BIG)
    partial.chmod((home / "big").stat().st_mode)
    disk.set_modified(str(partial), (home / "big").stat().st_mtime_ns)
    partial.rename(home / "copy")


@pytest.mark.parametrize("verb", ["push", "pull"])
def test_the_repeat_waits_for_the_first_and_sends_nothing(local, verb):
    local.write("big", BIG)
    first = Partial(str(local.home / "copy"), 0)
    first.append(BIG[: 2 << 20])

    repeat = local.start("orca-ctl", verb, "big", "copy", "--json")
    os.set_blocking(repeat.stderr.fileno(), False)
    assert b"waiting for another copy" in wait_until(repeat.stderr.readline, "its note", 20)
    finish_by_hand(local.home)
    os.close(first.fd)

    assert repeat.wait(60) == 0
    assert b'"bytes_sent":0' in repeat.stdout.read()


@pytest.mark.parametrize("verb", ["push", "pull"])
def test_two_repeats_may_plan_to_finish_the_same_partial_file(direct, home, link, verb):
    make(home, {"big": BIG, partial_path(str(home / "copy")): BIG[: 2 << 20]})

    def overtake(frame):
        if not (home / "copy").exists():
            finish_by_hand(home)
        return frame

    link.on_frame = overtake
    assert getattr(direct, verb)(str(home / "big"), str(home / "copy")).unchanged == 1
    assert filecmp.cmp(home / "big", home / "copy", shallow=False)
    assert not os.path.exists(partial_path(str(home / "copy")))
