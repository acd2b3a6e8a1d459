"""What sbatch is given, and how Slurm's text is read."""

import pytest

from node_agent.jobs.runners.slurm import arrays, resources
from node_agent.protocol.config import SlurmSettings
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import LaunchOptions
from node_agent.protocol.slurm import check_sbatch_arguments, parse_memory


def test_flags_override_the_nodes_defaults_and_sbatch_overrides_both():
    defaults = SlurmSettings(partition="gpu", account="lab", sbatch=["--mem=1G"])
    options = LaunchOptions(gpus=2, memory="1.5GiB", time_limit="2d", sbatch=["-p", "big"])
    assert resources.arguments(options, -5, defaults) == [
        *("--partition=gpu", "--account=lab", "--gres=gpu:2", "--mem=1536M"),
        *("--nice=5", "--signal=B:USR2@15", "--time=2880", "-p", "big"),
    ]


@pytest.mark.parametrize(("limit", "minutes"), [("5s", 1), ("1m", 2), ("4m", 5), ("241s", 5)])
def test_a_short_limit_leaves_room_for_the_grace_period(limit, minutes):
    assert f"--time={minutes}" in resources.arguments(
        LaunchOptions(time_limit=limit), 0, SlurmSettings()
    )


@pytest.mark.parametrize("text", ["", "0", "0G", "-1G", "16 gigs", "1e3", "G"])
def test_memory_must_be_an_amount(text):
    with pytest.raises(OrcaError, match="not an amount of memory"):
        parse_memory(text)


def test_memory_needs_its_unit():
    with pytest.raises(OrcaError, match="--memory 32 has no unit"):
        parse_memory("32")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-p short"], "for one argument"),
        (["--partition short"], "for one argument"),
        (["--comment=x --time=5"], "for one argument"),
        (["-p"], "-p lacks its value"),
        (["--comment", "--hold"], "--comment lacks its value"),
    ],
)
def test_mistyped_arguments_are_explained(arguments, words):
    with pytest.raises(OrcaError, match=words):
        check_sbatch_arguments(arguments)


@pytest.mark.parametrize(
    "arguments",
    [["-Jx"], ["--job-name", "x"], ["--out=x"], ["--export=NONE"], ["job.sh"], ["--qos=a", "b"]],
)
def test_arguments_that_would_lose_the_job_are_refused(arguments):
    with pytest.raises(OrcaError, match="USAGE"):
        check_sbatch_arguments(arguments)


def test_other_arguments_pass():
    check_sbatch_arguments(["-p", "gpu", "--exclusive", "--wait-all-nodes=1", "--comment", "a b"])
    check_sbatch_arguments(["--comment=a b - c", "-pgpu", "-t", "-1"])


def test_the_tasks_of_an_array_are_read_and_written_as_slurm_does():
    assert arrays.format_tasks([9, 0, 1, 2, 4, 10]) == "0-2,4,9-10"
    assert arrays.parse_tasks("0-2,4,9-15:3%2") == [0, 1, 2, 4, 9, 12, 15]
    assert arrays.parse_tasks("N/A") == []


def test_a_long_grace_period_is_added_to_a_limit_that_it_would_eat_up():
    defaults = SlurmSettings(grace_seconds=300)
    assert resources.arguments(LaunchOptions(time_limit="10m"), 0, defaults) == ["--time=16"]
    long = resources.arguments(LaunchOptions(time_limit="1h"), 0, defaults)
    assert long == ["--signal=B:USR2@305", "--time=60"]
