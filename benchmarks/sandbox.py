"""What `--sandbox` adds to a spawn: of a command that starts at once, and of the real Claude Code.

Sandboxed and plain spawns take turns on one node, and each worker is stopped before the next.
"""

import itertools
import time

from tests.support import agent_workers, repositories
from tests.support.model_server import ModelServer
from tests.support.workers import Site

_names = (f"box{number}" for number in itertools.count())


def run(bench):
    node = bench.sandbox.add_node("boxes", max_workers=1000)
    site = Site(bench.pm, node, repositories.make_project(bench.sandbox, "boxes"))
    started = []

    def stop_the_last():
        while started:
            bench.pm.ctl("stop", "-n", node.name, started.pop(), "--grace", "0")

    def spawn(*flags, **choices):
        started.append(next(_names))
        return site.spawn(started[-1], "--prompt", "Fix it.", *flags, **choices)

    def compare(what, start, rounds):
        times = bench.measure(
            rounds=rounds, prepare=stop_the_last, boxed=lambda: start("--sandbox"), plain=start
        )
        bench.ratio(f"{what}, against no sandbox", times["boxed"], times["plain"], at_most=1.2)

    def until_it_runs(*flags):
        tree = spawn(*flags, command=": > running; exec sleep 600")["worktree"]
        while not (node.home / tree / "running").exists():
            time.sleep(0.003)

    def until_claude_has_its_task(*flags):
        flags += ("--api-provider", agent_workers.PROVIDER, "--trust-worktree")
        assert spawn(*flags, backend="claude-code", command=None)["agent"]["task_delivered"]

    compare("`spawn --sandbox`, until a command runs", until_it_runs, rounds=9)
    with ModelServer() as model:
        agent_workers.equip(node, model, "claude-code")
        compare("`spawn --sandbox`, until Claude Code has its task", until_claude_has_its_task, 3)
        stop_the_last()
