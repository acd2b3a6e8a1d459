"""A long wait, a full disk and a huge input are each explained in a few words."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from controller import OrcaError, sources
from controller.fleet import last_seen
from node_agent.protocol.jobs import JobStatus
from node_agent.system import durable, locks
from tests.support.waiting import wait_until

HUGE_PATH = "x/" * 1_500_000
# Starts the node's server with every write failing as on a full disk.
NO_ROOM = """
import errno, os, runpy, sys
sys.argv.pop(0)
sys.path.insert(0, os.path.dirname(os.path.dirname(sys.argv[0])))
from node_agent.system import disk
def write(fd, data):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
disk.write = write
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def line_on_stderr(process):
    os.set_blocking(process.stderr.fileno(), False)
    return wait_until(process.stderr.readline, "a line on stderr", 20).decode()


@pytest.mark.parametrize(
    ("lock", "words"),
    [
        ("hosts/local/admission.lock", ["launch", "x", "--json", "--", "true"]),
        ("config.lock", ["config", "set", "-n", "local", "max_workers", "2"]),
    ],
    ids=["node", "PM"],
)
def test_a_wait_on_a_lock_is_reported(local, lock, words):
    path = str(local.home / ".local/state/orca" / lock)
    with locks.locked(path, 0):
        waiting = local.start("orca-ctl", *words)
        assert f"waiting for another process to release {path}" in line_on_stderr(waiting)
    assert waiting.wait(60) == 0


def test_a_full_disk_is_reported_with_the_path_and_the_node(pm, node):
    (launcher,) = node.home.glob(f".local/share/orca-fleet/launchers/*/{sources.build_id()}")
    driver = node.write("no_room.py", NO_ROOM)
    launcher.write_text(launcher.read_text().replace(" -S ", f" -S {driver} "))

    error = pm.ctl_json("launch", "x", "--", "true", code=1)["error"]

    assert error["message"].startswith(f"{node.home}/.local/state/orca/")
    assert error["message"].endswith(".json: No space left on device, on gpu1")


@pytest.mark.parametrize(
    "call",
    [
        lambda node: node.read(HUGE_PATH),
        lambda node: node.ls(HUGE_PATH),
        lambda node: node.grep("x", HUGE_PATH),
        lambda node: node.run("true", workdir=HUGE_PATH),
        lambda node: node.launch("x", "true", log_path=HUGE_PATH),
        lambda node: node.pull(HUGE_PATH, "here"),
        lambda node: node.push(HUGE_PATH, "there"),
        lambda node: node.read("f", start_line=2**70),
        lambda node: node.status(job_limit=2**70),
        lambda node: node.launch("x", "true", gpus=2**70),
        lambda node: node.run("true", timeout_seconds=1e300),
    ],
)
def test_a_huge_path_or_number_is_refused_briefly_with_the_limit(local_client, call):
    with pytest.raises(OrcaError) as raised:
        call(local_client)
    assert len(raised.value.message) < 200 and "limit" in raised.value.message


def test_no_message_echoes_a_huge_word(local):
    said = local.ctl("read", "f", "--start-line", "x" * 100_000, "--json", code=64)
    assert len(said.stderr) < 1000 and len(json.loads(said.stdout)["error"]["message"]) < 1000


def test_updates_of_a_nodes_last_known_jobs_do_not_overwrite_each_other(pm, monkeypatch):
    write_json = durable.write_json

    def slow_write(*arguments, **options):
        time.sleep(0.02)  # Widens the race; the test passes at any speed.
        write_json(*arguments, **options)

    def note(name):
        job = JobStatus(node="gpu1", session=name, job_id=name, state="running")
        last_seen.note_jobs("gpu1", [job], name)

    monkeypatch.setattr(durable, "write_json", slow_write)
    with pm.in_process(), ThreadPoolExecutor(4) as threads:
        list(threads.map(note, "abcd"))
        assert {job.session for job in last_seen.read("gpu1").jobs} == set("abcd")
