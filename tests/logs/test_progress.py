"""Percent and time left say which part of the run they measure."""

import pytest

from node_agent.jobs.log import progress
from tests.support.waiting import wait_until

BAR = " 52%|█████▏    | 52/100 [00:03<00:03, 15.6it/s]"


@pytest.mark.parametrize(
    ("lines", "part"),
    [
        ([f"Epoch 1/2: {BAR}"], "epoch 1/2"),
        ([f"Epoch 0: {BAR}", "saved a checkpoint"], "epoch 0"),
        (["=== epoch 1 of 2 ===", BAR], "epoch 1 of 2"),
        (["epoch 1/2 done, loss 0.3", BAR], "latest bar"),
        (["epochs:   0%|     | 0/2 [00:00<?, ?it/s]", BAR], "latest bar"),
        ([f"Epoch 1/2: {BAR}", f"Validation: {BAR}"], "Validation"),
        (["epoch 1/3 step 120/500 loss 0.3"], "epoch 1/3"),
        (["step 120/500 epoch 1"], None),
        (["epoch 3/10"], None),
    ],
)
def test_the_part_that_is_measured(lines, part):
    assert progress.part_measured(lines) == part


def test_status_names_the_epoch_that_a_bar_is_for(local, local_client):
    local_client.launch("train", f"echo 'Epoch 1/2'; printf '\\r%s' '{BAR}'; exec sleep 600")
    wait_until(lambda: local_client.status("train").jobs[0].percent)
    assert "epoch 1/2: 52%, 3s left" in local.ctl("status", "train").stdout
    assert local.ctl_json("status")["jobs"][0]["progress_of"] == "epoch 1/2"
