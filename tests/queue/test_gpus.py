"""Queued jobs and GPUs: other users' processes, and entries that pass one another."""

import os

import pytest

from controller import OrcaError
from tests.queue.conftest import blocking
from tests.support.nvidia_smi import FakeGpus
from tests.support.waiting import wait_until


def test_a_gpu_that_another_user_frees_is_noticed(queue, pm):
    gpus = FakeGpus(queue.machine, 2)
    gpus.add_process(0, os.getpid())
    placed = pm.ctl_json("launch", "big", "-n", "auto", "--gpus", "2", "--enqueue", "--", "true")
    assert placed["job"]["state"] == "queued"
    assert "1 of 2 free; GPU 0" in queue.await_reason("big", "2 GPUs").queue.reason
    # Keeping the free GPU idle would not bring the other one back.
    queue.client.launch("direct", "true", gpus=1)
    queue.machine.write("gpus/processes", "")
    assert queue.wait("big") == {"big": "done"}
    assert queue.status("big").gpus == ["GPU-0", "GPU-1"]


def test_neither_small_entries_nor_direct_launches_starve_a_large_entry(queue):
    FakeGpus(queue.machine, 2)
    queue.add_blocker("long", gpus=1)
    queue.add("big", blocking("big"), gpus=2)
    queue.add("small", "echo small >> ran", gpus=1, each={"n": list("1234")})
    assert queue.await_reason("small", "being kept for big").sweep.queued == 2
    wait_until(lambda: queue.status("small").sweep.succeeded == 2)
    with pytest.raises(OrcaError, match=r"GPUS_BUSY.*kept for big"):
        queue.client.launch("direct", "true", gpus=1)
    queue.release("long")
    queue.release("big")
    assert queue.wait("small") == {"small": "done"}
    assert queue.ran() == ["long", "small", "small", "big", "small", "small"]
