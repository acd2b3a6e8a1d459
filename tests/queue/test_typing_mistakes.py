"""Slips in a submission are named, instead of becoming a sweep that runs the wrong thing."""

import pytest

from node_agent.protocol.each import misspelt_keys


def test_a_slip_is_refused_with_nothing_queued(queue, local):
    for options, cause in [
        (["--each", "lr=1e-3", "3e-3"], "'3e-3' stands before `--`"),
        (["--after", "one", "two"], "'two' stands before `--`"),
        (["--each", "PATH=a,b"], "would replace the job's $PATH"),
    ]:
        assert (
            cause in local.ctl("launch", "-n", "local", "sw", *options, "--", "ls", code=64).stderr
        )
    assert queue.client.status().jobs == []


def test_a_misspelt_key_is_warned_of_and_usage_knows_a_waiting_entry(queue, local):
    queue.add_blocker("first")
    queue.add("sw", "echo {lrr}", each={"lr": [1]}, after="first")
    assert "warning: {lrr} names no key and stays as it is; is it {lr}?" in queue.client.notes
    assert "has not started yet" in local.ctl("usage", "-n", "local", "sw-1", code=1).stderr


@pytest.mark.parametrize(
    ("command", "found"),
    [
        (["train", "--lr={LR}", "{sead}"], {"LR": "lr", "sead": "seed"}),
        ("train {lr} {seed} {seeds}", {}),
        ("train $lr ${seeds} | awk '{print}'", {}),
    ],
)
def test_only_braces_that_resemble_an_unused_key_are_misspelt(command, found):
    assert misspelt_keys(command, ["lr", "seed"]) == found
