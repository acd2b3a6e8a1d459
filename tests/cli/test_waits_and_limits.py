"""A long wait, a full disk and a huge input are each explained in a few words."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from controller import OrcaError
from controller.state import last_seen
from node_agent.protocol.jobs import JobStatus
from node_agent.system.store import durable, locks
from tests.support.waiting import wait_until
from tests.support.workers import drive_node

HUGE_PATH = "x/" * 1_500_000
ADD_FILE = "*** Begin Patch\n*** Add File: f\n+text\n*** End Patch\n"
NO_ROOM = """
from node_agent.system.store import disk
def write(fd, data):
    raise OSError(28, "No space left on device")
disk.write = write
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
    drive_node(node, NO_ROOM)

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
        lambda node: node.patch("~", ADD_FILE, expected_sha256={HUGE_PATH: None}),
        lambda node: node.patch("~", ADD_FILE, expected_sha256={HUGE_PATH: None}, dry_run=True),
        lambda node: node.probe(api_provider=HUGE_PATH),
        lambda node: node.read("f", start_line=2**70),
        lambda node: node.status(job_limit=2**70),
        lambda node: node.launch("x", "true", gpus=2**70),
        lambda node: node.run("true", timeout_seconds=1e300),
    ],
)
def test_a_huge_path_or_number_is_refused_briefly_with_the_limit(local_client, call):
    with pytest.raises(OrcaError) as raised:
        call(local_client)
    message = raised.value.message
    assert len(message) < 200 and ("the limit is" in message or "at most 1024" in message)


def test_a_huge_path_inside_a_patch_is_refused_briefly(local):
    patch = ADD_FILE.replace("File: f", f"File: {HUGE_PATH}f")
    said = local.ctl("patch", "--workdir", "~", "--json", input=patch, code=None, timeout=30)
    assert said.returncode in (1, 64) and len(said.stdout + said.stderr) < 3000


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
