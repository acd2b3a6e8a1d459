"""Globs over the queue's entries."""

from controller import Fleet
from tests.queue.conftest import blocking
from tests.support.waiting import wait_until


def test_a_glob_stops_and_retries_the_points_of_a_sweep(queue, local):
    queue.set_max_jobs(1)
    queue.add("sw", blocking("point"), each={"n": [str(n) for n in range(2000)]})
    wait_until(queue.ran, "the first point to start")

    listed = {job.session: job for job in queue.client.status("sw-?").jobs}
    assert [listed[f"sw-{n}"].state for n in range(1, 10)] == ["running"] + ["queued"] * 8
    assert listed["sw-1"].queue.values == {"n": "0"}

    said = local.ctl("stop", "sw-*").stdout
    assert "stopped sw-1 on local" in said
    assert "sw-11 and 1,989 more" in said
    assert queue.status("sw").sweep.stopped == 2000
    assert queue.ran() == ["point"]

    queue.release("point")
    assert "queued again: sw-1, sw-2" in local.ctl("retry", "sw-[12]").stdout
    assert queue.wait("sw-[12]") == {"sw-1": "done", "sw-2": "done"}
    again = Fleet().retry("sw-[1-3]")
    assert [reply.job.session for reply in again.sessions] == ["sw-3"]
    assert queue.wait("sw-3") == {"sw-3": "done"}
