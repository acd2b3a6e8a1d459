"""systemd's TERM after an out-of-memory kill, against a stand-in for the cgroup's files."""

import pytest

from tests.jobs.conftest import alive
from tests.support.waiting import wait_until
from tests.support.workers import drive_supervisors

SCOPE = "/user.slice/tmux-spawn-1.scope"
CGROUP_FILES = """
import builtins

def open_stand_in(path, *arguments, real=open, **options):
    return real({files!r}.get(path, path), *arguments, **options)

builtins.open = open_stand_in
"""


def set_kills(machine, count):
    machine.write("events.new", f"low 0\nmax 9\noom 1\noom_kill {count}\n").rename(
        machine.home / "events"
    )


@pytest.fixture
def job(jobs):
    """A job in a scope where one process was killed before it began."""
    set_kills(jobs.machine, 1)
    files = {
        "/proc/self/cgroup": str(jobs.machine.write("cgroup", f"0::{SCOPE}\n")),
        f"/sys/fs/cgroup{SCOPE}/memory.events": str(jobs.home / "events"),
    }
    drive_supervisors(jobs.machine, CGROUP_FILES.format(files=files))
    return jobs.launch("train", "echo $$ > main.pid; exec sleep 600")


def ending(jobs):
    wait_until(lambda: jobs.status("train").state != "running")
    return jobs.status("train")


@pytest.mark.parametrize("first", ["supervisor", "main"])
def test_a_scope_that_systemd_ends_for_lack_of_memory_has_failed(jobs, job, first):
    main = jobs.process("main")
    set_kills(jobs.machine, 2)
    (main if first == "main" else jobs.supervisor(job)).terminate()

    status = ending(jobs)
    assert (status.state, status.exit_code) == ("failed", 143 if first == "main" else 137)
    assert "out of memory" in status.needs_you.message and not alive(main)


def test_term_with_no_new_kill_is_a_stop(jobs, job):
    jobs.supervisor(job).terminate()
    status = ending(jobs)
    assert (status.state, status.exit_code, status.note) == ("stopped", 143, None)


def test_our_own_stop_just_after_a_kill_is_a_stop(jobs, job):
    set_kills(jobs.machine, 2)
    assert jobs.client.stop("train").state == "stopped"
