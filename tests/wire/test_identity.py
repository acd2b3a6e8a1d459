"""A repeat is recognised across an upgrade. The digests here were made by release 0.1."""

from typing import Annotated

import pytest

from node_agent.protocol.identity import digest, spawn_id
from node_agent.protocol.jobs import Launch, LaunchOptions
from node_agent.protocol.options import Option
from node_agent.protocol.patch import Patch
from node_agent.protocol.spawn_options import SpawnOptions

LAUNCH = {
    "operation_id": "",
    "session": "train",
    "command": ["python", "t.py"],
    "options": LaunchOptions(gpus=2, env={"B": "1", "A": "2"}),
}
PATCH = Patch("~/p", "text", {"b": None, "a": "0"}, strict=True)


@pytest.mark.parametrize(
    ("command", "released"),
    [
        (Launch(**LAUNCH), "2b7039b9546cd0bb1251dc4001e600e9"),
        (("gpu1", Launch(**LAUNCH)), "4113067174e7c0ad9ba299929f5db526"),
        (("gpu1", PATCH), "f2bea80c58ea6fcd255625f08d81bb29"),
        (("gpu1", ("send", "fix", "hello", [])), "8d760c522e56db838eb7805af8adc7a3"),
    ],
)
def test_a_request_has_the_digest_that_release_0_1_gave_it(command, released):
    assert digest(command).startswith(released)


def test_a_spawn_has_the_id_that_release_0_1_gave_it():
    options = SpawnOptions(branch="b", backend="codex", model="m", prompt="task")
    assert spawn_id("repo", "fix", options) == "e7c7ddca483a0fe7ff4f4bd5699986ba"


def test_a_new_field_counts_only_when_it_is_set():
    class LaterLaunch(Launch, tag="jobs.launch", kw_only=True):
        colour: str = "red"
        labels: list[str] = []

    today = digest(Launch(**LAUNCH))
    assert digest(LaterLaunch(**LAUNCH)) == today
    assert digest(LaterLaunch(**LAUNCH, colour="blue")) != today
    assert digest(LaterLaunch(**LAUNCH, labels=["a"])) != today


def test_a_spawn_with_every_option_of_0_1_has_the_id_that_it_gave_it():
    options = SpawnOptions(
        branch="b",
        backend="codex",
        prompt="task",
        command="codex -x",
        api_provider="p",
        model="m",
        runtime_profile="r",
        trust_worktree=True,
        verify_cmds=["z", "a"],
        pr=True,
        remote_env={"B": "1", "A": "2"},
        resume=True,
        require_verification=True,
        receipt_ttl_seconds=5,
        local_project="/p",
        provision=True,
    )
    assert spawn_id("repo", "fix", options) == "e4152b3a039e6cc175639c5c288bf325"


def test_a_new_option_counts_only_when_it_is_set():
    class LaterSpawn(SpawnOptions, kw_only=True):
        colour: Annotated[str, Option("--colour C", "")] = "red"

    class LaterLaunch(LaunchOptions, kw_only=True):
        colour: Annotated[str, Option("--colour C", "")] = "red"

    def ids(spawn, launch, **more):
        request = Launch(**LAUNCH | {"options": launch(**more)})
        return {spawn_id("r", "s", spawn(branch="b", backend="codex", **more)), digest(request)}

    today = ids(SpawnOptions, LaunchOptions)
    assert ids(LaterSpawn, LaterLaunch) == today
    assert not ids(LaterSpawn, LaterLaunch, colour="blue") & today
