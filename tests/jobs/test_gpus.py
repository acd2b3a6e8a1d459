"""Against a stand-in for nvidia-smi."""

import getpass
from concurrent.futures import ThreadPoolExecutor

import pytest

from controller import Node, OrcaError
from node_agent.system.tools import gpus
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

    assert jobs.log(job).splitlines()[1] == "4,5"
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
        gpus.read(512)


def test_more_gpus_than_there_are_is_not_a_reason_to_wait(jobs):
    FakeGpus(jobs.machine, 1)
    with pytest.raises(OrcaError, match="lists only 1") as caught:
        jobs.launch("job", "true", gpus=2)
    assert caught.value.exit_code == 3


def cuda_variables(jobs, *flags):
    """What a job that is launched with these flags finds in its environment."""
    command = 'echo "${CUDA_VISIBLE_DEVICES-unset}/${CUDA_DEVICE_ORDER-unset}"'
    jobs.machine.ctl("launch", "show", *flags, "--", command)
    return jobs.output(jobs.await_state("show", "succeeded"))[0]


def test_a_job_gets_indices_in_bus_order_or_no_gpu_at_all(jobs):
    FakeGpus(jobs.machine, 2)
    assert cuda_variables(jobs, "--gpus", "2") == "0,1/PCI_BUS_ID"
    assert cuda_variables(jobs, "--gpus", "0") == "/unset"
    assert cuda_variables(jobs) == "unset/unset"
    own_order = "--env", "CUDA_DEVICE_ORDER=FASTEST_FIRST"
    assert cuda_variables(jobs, "--gpus", "1", *own_order) == "GPU-0/FASTEST_FIRST"


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda fake: fake.lose(0), "lost"),
        (lambda fake: fake.set_readings(0, 81559, 0, "[GPU requires reset]", 30), "faulted"),
        (lambda fake: fake.set_readings(0, 81559, 0, 0, "ERR!"), "faulted"),
        (lambda fake: fake.set_readings(0, 81559, 0, "[N/A]", 30, mig="Enabled"), "split into MIG"),
    ],
)
def test_a_card_that_cannot_be_used_is_passed_over_and_the_rest_go_by_uuid(jobs, spoil, problem):
    spoil(FakeGpus(jobs.machine, 2))

    assert cuda_variables(jobs, "--gpus", "1") == "GPU-1/unset"
    refused = jobs.machine.ctl("launch", "two", "--gpus", "2", "--", "true", code=3)
    assert f"GPU 0 is {problem}" in refused.stderr


def test_a_fully_busy_card_is_not_free_although_it_shows_no_process(jobs):
    FakeGpus(jobs.machine, 2).set_readings(0, 81559, 4, 100, 70)
    assert cuda_variables(jobs, "--gpus", "1") == "1/PCI_BUS_ID"


def test_a_desktop_gpu_is_free_once_the_nodes_threshold_is_raised(jobs):
    FakeGpus(jobs.machine, 1).set_readings(0, 24564, 2048, 3, 40)
    refused = jobs.machine.ctl("launch", "job", "--gpus", "1", "--", "true", code=4)
    assert "gpus.idle_memory_mib" in refused.stderr

    jobs.machine.ctl("config", "set", "-n", "local", "gpus.idle_memory_mib", "3000")

    assert cuda_variables(jobs, "--gpus", "1") == "0/PCI_BUS_ID"


def test_a_driver_older_than_mig_is_read(jobs):
    refusal = "echo 'Field \"mig.mode.current\" is not a valid field to query.'; exit 2"
    FakeGpus(jobs.machine, 1).fail(f"case $1 in *mig*) {refusal} ;; esac")
    assert cuda_variables(jobs, "--gpus", "1") == "0/PCI_BUS_ID"


def test_nvidia_smi_is_found_where_wsl_keeps_it(pm, monkeypatch):
    FakeGpus(pm, 2)
    off_the_path = (pm.home / "bin/nvidia-smi").rename(pm.home / "nvidia-smi")
    monkeypatch.setattr(gpus, "_WSL_PROGRAM", str(off_the_path))
    with pm.in_process():
        assert [gpu.uuid for gpu in gpus.read(512)] == ["GPU-0", "GPU-1"]
