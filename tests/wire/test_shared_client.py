"""One Python `Node` in several threads, across a fork, and after it is dropped."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from controller import Node, OrcaError
from tests.support import outside
from tests.support.waiting import wait_until


def run_script(pm, script):
    """In a process of its own, so that a hang costs one test and pytest is never forked."""
    preamble = "import os, threading\nfrom controller import Node\nnode = Node('local')\n"
    env = {"PYTHONPATH": outside.CHECKOUT}
    return pm.run(sys.executable, "-c", preamble + script, env=env, timeout=60).stdout


def test_each_thread_gets_its_own_replies(local):
    for number in range(3):
        local.write(f"file{number}", "")
    script = """
def read_often(name):
    right.append(all(node.read(name).path.endswith(name) for _ in range(30)))
right = []
node.ls()
threads = [threading.Thread(target=read_often, args=(f"file{n}",)) for n in range(3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
print(right)
"""
    assert run_script(local, script) == "[True, True, True]\n"


def test_a_forked_child_has_a_channel_of_its_own(local):
    local.write("parent", "")
    local.write("child", "")
    script = """
node.ls()
pid = os.fork()
name = "parent" if pid else "child"
is_right = all(node.read(name).path.endswith(name) for _ in range(100))
if not pid:
    node.close()
    os._exit(not is_right)
print(is_right, os.waitpid(pid, 0)[1], node.read(name).path.endswith(name))
"""
    assert run_script(local, script) == "True 0 True\n"


def test_closing_ends_another_threads_call(local, local_client):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(local_client.run, "touch began; sleep 600")
        wait_until((local.home / "began").exists)
        local_client.close()
        with pytest.raises(OrcaError, match="closed during the call"):
            running.result(60)


def test_a_dropped_client_releases_its_ssh_process_and_its_pipes(pm, node):
    before = set(psutil.Process().children())
    descriptors = set(os.listdir("/dev/fd"))
    with pm.in_process():
        client = Node("gpu1")
        client.ls()
    (ssh,) = set(psutil.Process().children()) - before

    del client

    wait_until(lambda: not ssh.is_running(), "ssh to end", 20)
    assert set(os.listdir("/dev/fd")) <= descriptors
