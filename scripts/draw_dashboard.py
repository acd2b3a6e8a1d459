"""Remake docs/dashboard.svg: `python -m scripts.draw_dashboard`, with the `dev` extra installed.

It adds a sweep to the scratch fleet of `draw_status`, and copies what `orca-ctl ui` shows in a tmux
pane. The sweep's points only print made-up losses, and the scripted model reports the quota.
"""

import re
import time

from scripts import draw_status
from tests.support import outside
from tests.support.model_server import ModelServer
from tests.support.nvidia_smi import FakeGpus
from tests.support.sandbox import Sandbox
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until

COLUMNS, LINES = 160, 27
POINT = """\
import math, os, random, time
rate = float(os.environ["lr"])
random.seed(rate)
for step in range(1, 81 if rate < 0.002 else 61):
    floor = 0.3 + abs(math.log10(rate) + 3) * 0.45
    loss = floor + (2.4 - floor) * math.exp(-step * rate**0.5 * 2.5) + random.gauss(0, 0.015)
    print(f"step {step}/80 val_loss {loss:.4f}", flush=True)
time.sleep(0 if rate < 0.002 else 3600)
"""


def start_fleet(sandbox, model):
    model.headers = {
        "x-codex-primary-used-percent": 42,
        "x-codex-primary-window-minutes": 300,
        "x-codex-primary-reset-at": int(time.time()) + 7800,
    }
    draw_status.start_fleet(sandbox, model)
    pm, node = sandbox.pm, sandbox.add_node("gpu2")
    FakeGpus(node, 4)
    node.write("train.py", POINT)
    rates = "lr=1e-4,3e-4,1e-3,1e-2"
    pm.ctl("launch", "sw", "-n", "gpu2", "--gpus", 1, "--each", rates, "--", "python3 train.py")
    pm.ctl("launch", "report", "-n", "gpu2", "--after", "sw", "--", "python3 report.py")
    pm.ctl("launch", "fetch", "-n", "gpu2", "--", "echo 'saved 12 shards'")
    pm.ctl("launch", "eval", "-n", "gpu1", "--", "echo 'CUDA out of memory'; exit 1", code=None)
    wait_until(lambda: pm.ctl_json("status", "sw")["jobs"][0]["sweep"]["succeeded"] == 3)


def capture(pm):
    terminal = Terminal(pm, "orca-ctl", "ui", columns=COLUMNS, lines=LINES)
    terminal.shows("(?s)(?=.*quota)(?=.*Finished)", without="asking")
    terminal.type("/sw")
    terminal.shows(r"> +sw ")
    terminal.press("Escape")
    terminal.shows("Finished")
    terminal.press("Space", "5")
    terminal.shows("(?s)(?=.*└ sw-4)(?=.*values logged)")
    screen = terminal.screen("-e", "-N")
    terminal.close()
    return screen


def main():
    with ModelServer() as model, Sandbox() as sandbox:
        start_fleet(sandbox, model)
        screen = capture(sandbox.pm)
    assert not re.search(r"/(tmp|home|root|Users)/", screen), screen
    picture = draw_status.as_svg(screen.removesuffix("\n"), COLUMNS, "dashboard")
    (outside.CHECKOUT / "docs/dashboard.svg").write_text(picture)


if __name__ == "__main__":
    main()
