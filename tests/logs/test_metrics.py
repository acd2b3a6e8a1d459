"""The last number that a log gives under a name."""

import pytest

from node_agent.jobs.log import metrics


@pytest.mark.parametrize(
    ("text", "name", "number"),
    [
        ("val_loss: 0.9\nval_loss: 0.31\nsaving\n", "val_loss", "0.31"),
        ("12/12 - 1s - loss: 0.5 - val_loss: 0.7 - val/loss: 3 - val-loss: 4", "loss", "0.5"),
        ("9%|# | [00:01<00:09, loss=2.5]\r20%|## | [00:02<00:08, loss=1.5e-03]", "loss", "1.5e-03"),
        ("{'eval_loss': 0.25, 'eval_loss_std': 9, 'epoch': 1.0}", "eval_loss", "0.25"),
        ('{"val/acc":"-.5","step":3}', "val/acc", "-.5"),
        ("step 500: train loss 1.9, val loss 2.0412.", "val loss", "2.0412"),
        ("│   test_acc   │   0.9812   │", "test_acc", "0.9812"),
        ("|    ep_rew_mean     | -21.5    |", "ep_rew_mean", "-21.5"),
        ("wandb:   val_loss ▁▃█\nwandb:   val_loss 0.12\n", "val_loss", "0.12"),
        ("loss = tensor(0.75, device='cuda:0')", "loss", "0.75"),
        ("{'f1': np.float64(0.5)}", "f1", "0.5"),
        (" * Acc@1 76.13 Acc@5 92.8", "Acc@1", "76.13"),
        ("\x1b[1maccuracy\x1b[0m: \x1b[32m91.2%\x1b[0m", "accuracy", "91.2"),
        ("tokens/s: 12,345.5", "tokens/s", "12,345.5"),
        ("loss=1,step=200", "loss", "1"),
        ("loss 0.4\nloss nan\n", "loss", "nan"),
        ('{"loss": -Infinity}', "loss", "-Infinity"),
        ("loss: 0.4\nloss info follows\nloss\n7\nloss 12:30:01", "loss", "0.4"),
        ("loss: 0.4\n[remote-fleet] started_at=2026 loss=1\nstarting\n", "loss", None),
        ("", "loss", None),
    ],
)
def test_the_usual_ways_to_print_a_number(text, name, number, tmp_path):
    (tmp_path / "log").write_text(text)
    assert metrics.last_number(str(tmp_path / "log"), name) == number


def test_the_search_goes_back_only_as_far_as_its_limit(tmp_path):
    log = tmp_path / "log"
    log.write_text("val_loss 0.5\n" + "step\n" * 100_000)
    assert metrics.last_number(str(log), "val_loss") == "0.5"
    assert metrics.last_number(str(log), "val_loss", max_bytes=100_000) is None
    # This limit cuts the first line just before `loss`.
    assert metrics.last_number(str(log), "loss", max_bytes=500_009) is None


def test_a_history_is_spread_from_the_first_number_to_the_last(tmp_path):
    log = tmp_path / "log"
    lines = (f"step {step}: tokens={step:,}.\n" for step in range(1, 10_002))
    log.write_text("tokens=7\n[remote-fleet] started_at=2026\n" + "".join(lines))
    numbers = metrics.all_numbers(str(log), "tokens")
    assert metrics.sample(numbers, 3) == [(1, 1), (5001, 5001), (10_001, 10_001)]
    assert metrics.sample(numbers, 1) == [(10_001, 10_001)]
    assert metrics.sample(numbers[:2], 100) == [(1, 1), (2, 2)]
    assert metrics.sample([], 100) == []
