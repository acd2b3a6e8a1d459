"""A repeat is recognised across an upgrade. The digests here were made by release 0.1."""

import pytest

from node_agent.protocol.agents import AgentSpec
from node_agent.protocol.dispatch import spawn_id
from node_agent.protocol.identity import digest
from node_agent.protocol.jobs import Launch
from node_agent.protocol.patch import Patch

LAUNCH = {
    "operation_id": "",
    "session": "train",
    "command": ["python", "t.py"],
    "gpus": 2,
    "env": {"B": "1", "A": "2"},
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
    agent = AgentSpec(backend="codex", model="m")
    assert spawn_id("repo", "fix", "b", agent, "task") == "e7c7ddca483a0fe7ff4f4bd5699986ba"


def test_a_new_field_counts_only_when_it_is_set():
    class LaterLaunch(Launch, tag="jobs.launch", kw_only=True):
        colour: str = "red"
        labels: list[str] = []

    today = digest(Launch(**LAUNCH))
    assert digest(LaterLaunch(**LAUNCH)) == today
    assert digest(LaterLaunch(**LAUNCH, colour="blue")) != today
    assert digest(LaterLaunch(**LAUNCH, labels=["a"])) != today
