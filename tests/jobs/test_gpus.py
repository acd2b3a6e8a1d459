"""Against a stand-in for nvidia-smi."""

import getpass
from concurrent.futures import ThreadPoolExecutor

import pytest

from controller import Node, OrcaError
from node_agent.system import gpus
from tests.support.nvidia_smi import FakeGpus


def test_a_launch_takes_only_gpus_that_nobody_uses_or_has_claimed(jobs):
    fake = FakeGpus(jobs.machine, 6)
    neighbour = jobs.machine.start("sleep", "600")
    fake.add_process(0, neighbour.pid)
    fake.set_readings(1, 81559, 30000, 0, 40)
    fake.set_readings(2, *["[Insufficient Permissions]"] * 4)
    jobs.launch("first", "sleep 600", gpus=1)

    job = jobs.launch("second", "echo $CUDA_VISIBLE_DEVICES; echo $$ > job.pid; sleep 600", gpus=2)
    pid = jobs.process("job").pid
    fake.add_process(4, pid, "[N/A]")

    assert jobs.log(job).splitlines()[1] == "GPU-4,GPU-5"
    found = jobs.client.status().machine.gpus
    assert [[(h.user, h.pid, h.session) for h in gpu.holders] for gpu in found] == [
        [(getpass.getuser(), neighbour.pid, None)],
        [],
        [],
        [(None, None, "first")],
        [(getpass.getuser(), pid, "second")],
        [(None, None, "second")],
    ]
    refused = jobs.machine.ctl("launch", "third", "--gpus", "1", "--", "true", code=4).stderr
    assert refused.startswith("PARKED_FOR_REMOTE_CAPACITY")
    assert all(holder in refused for holder in (f"pid {neighbour.pid}", "job first", "30000"))


def test_simultaneous_launches_never_share_a_gpu(jobs):
    FakeGpus(jobs.machine, 3)

    def attempt(number):
        with Node("local") as client:
            try:
                return client.launch(f"job{number}", "sleep 600", gpus=1).job.gpus[0]
            except OrcaError as error:
                return error.code

    with ThreadPoolExecutor(6) as pool:
        outcomes = sorted(pool.map(attempt, range(6)))
    assert outcomes == ["GPU-0", "GPU-1", "GPU-2", *["GPUS_BUSY"] * 3]


def test_a_claim_ends_with_its_job_and_stop_says_whether_the_gpus_came_free(jobs):
    fake = FakeGpus(jobs.machine, 1)
    jobs.launch("ends", "true", gpus=1)
    jobs.await_state("ends", "succeeded")
    jobs.launch("clean", "sleep 600", gpus=1)
    assert jobs.client.stop("clean").gpus_free is True

    jobs.launch("stuck", "sleep 600", gpus=1)
    fake.add_process(0, 4_000_000)
    assert "still in use" in jobs.machine.ctl("stop", "stuck").stdout


@pytest.mark.parametrize("fault", ["echo 'Failed to initialize NVML'; exit 9", "echo what; exit"])
def test_a_failing_nvidia_smi_is_unknown_and_not_free(jobs, fault):
    fake = FakeGpus(jobs.machine, 2)
    jobs.launch("job", "sleep 600", gpus=1)
    fake.fail(fault)

    machine = jobs.client.status().machine
    assert machine.gpus is None and "nvidia-smi" in machine.gpus_error
    with pytest.raises(OrcaError, match="GPUS_UNAVAILABLE"):
        jobs.launch("other", "true", gpus=1)
    assert jobs.client.stop("job").gpus_free is None


def test_a_hanging_nvidia_smi_is_given_up_on(pm, monkeypatch):
    FakeGpus(pm, 1).fail("trap '' TERM; sleep 600")
    monkeypatch.setattr(gpus, "_SECONDS", 0.2)
    with pm.in_process(), pytest.raises(OrcaError, match="did not finish"):
        gpus.read()


def test_more_gpus_than_there_are_is_not_a_reason_to_wait(jobs):
    FakeGpus(jobs.machine, 1)
    with pytest.raises(OrcaError, match="lists only 1") as caught:
        jobs.launch("job", "true", gpus=2)
    assert caught.value.exit_code == 3
