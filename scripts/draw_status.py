"""Remake docs/status.svg: `python -m scripts.draw_status`, with the `dev` extra installed.

It starts a scratch fleet as the tests do, and copies what `orca-ctl status` shows in a tmux pane.
The nodes (loopback sshd), Claude Code and Codex are real. The model is scripted, the job only
prints progress, and the GPUs are those of the stand-in for nvidia-smi.
"""

import io
import threading

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from tests.support import agent_workers, outside, repositories
from tests.support.agent_workers import committing, needing_approval, reporting
from tests.support.model_server import ModelServer, Refuse, Say
from tests.support.nvidia_smi import FakeGpus
from tests.support.sandbox import Sandbox
from tests.support.waiting import wait_until

COLUMNS = 120
TRAINING = 'for n in $(seq 1200 5000); do echo "step $n/5000 loss 0.4$((n % 89))"; sleep 0.5; done'
# rich's own template fetches a font from the web.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{
  font-family: Menlo, Consolas, "DejaVu Sans Mono", monospace;
  font-size: {char_height}px;
}}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">
{backgrounds}{matrix}</g>
</svg>
"""


def start_fleet(sandbox, model):
    pm, project = sandbox.pm, repositories.make_project(sandbox)
    nodes = {name: sandbox.add_node(name) for name in ("gpu1", "build", "spare")}
    for node in nodes.values():
        agent_workers.equip(node, model, "claude-code", "codex")
    gpus = FakeGpus(nodes["gpu1"], 2)
    pm.ctl("provision", "-n", ",".join(nodes), cwd=project)
    pm.ctl("launch", "train", "-n", "gpu1", "--gpus", 1, "--", TRAINING)
    gpus.set_readings(0, total=81559, used=61200, utilization=97, temperature=64)

    def spawn(session, node, backend, activity, *steps):
        script = model.script(f"Work on {session}.", *steps)
        if not steps:
            script.hold_until(threading.Event())
        chosen = ["--session", session, "--branch", session, "--worker-backend", backend]
        task = ["--api-provider", agent_workers.PROVIDER, "--prompt", f"Work on {session}."]
        pm.ctl("spawn", "-n", node, *chosen, *task, "--trust-worktree", cwd=project)
        wait_until(lambda: pm.ctl_json("status", session)["jobs"][0]["activity"] == activity)

    done = [reporting("codex", "done"), Say("Empty files now parse. All 212 tests pass.")]
    spawn("parser", "build", "codex", "idle", *committing("codex", "parser.py"), *done)
    asking = needing_approval("claude-code", "alembic upgrade head")
    spawn("schema", "build", "claude-code", "needs_input", asking)
    spawn("docs", "gpu1", "codex", "working")
    limit = Refuse(429, "Try again in 12 minutes.")
    spawn("flaky-ci", "spare", "claude-code", "rate_limited", limit)


def capture(pm, columns, command):
    """What a terminal of that width shows after `command`, with its colours."""
    script = f'echo "\\$ {command}"; {command}; tmux wait-for -S drawn; sleep 600'
    pm.tmux("new-session", "-d", "-s", "picture", "-x", columns, "-y", 60, script)
    pm.tmux("wait-for", "drawn")
    screen = pm.tmux("capture-pane", "-p", "-e", "-t", "picture")
    pm.tmux("kill-session", "-t", "picture")
    return screen


def as_svg(screen, columns=COLUMNS, name="status"):
    console = Console(file=io.StringIO(), record=True, width=columns)
    console.print(Text.from_ansi(screen, no_wrap=True))
    return console.export_svg(title="", theme=MONOKAI, code_format=TEMPLATE, unique_id=name)


def main():
    with ModelServer() as model, Sandbox() as sandbox:
        start_fleet(sandbox, model)
        screen = capture(sandbox.pm, COLUMNS, "orca-ctl status")
    (outside.CHECKOUT / "docs/status.svg").write_text(as_svg(screen))


if __name__ == "__main__":
    main()
