"""Today's calls beside those of release 0.1, which is built from git history."""

import itertools
import sys

from tests.support import outside, release_0_1, repositories
from tests.support.workers import Site, spawn_words

# Two runs of one and the same build differ by about this much.
_NOISE = 1.05
_HELD_CALLS = 500
_PATCH = "*** Begin Patch\n*** Update File: train.py\n-lr = 1\n+lr = 2\n*** End Patch\n"
_HOLD_A_CHANNEL = f"""
import sys
from controller import Node
with Node("gpu1") as node:
    for _ in sys.stdin:
        for _ in range({_HELD_CALLS}):
            node.read("notes.txt")
        print(flush=True)
"""


def run(bench):
    pm, node = bench.pm, bench.node
    release_0_1.add_to(pm)
    node.write("notes.txt", "a line of text\n" * 20)

    def command(*words, **options):
        return lambda program: pm.run(program, words[0], "-n", node.name, *words[1:], **options)

    _compare(bench, "read", command("read", "notes.txt"))
    patch = command("patch", "--workdir", "work", input=_PATCH)
    _compare(bench, "patch", patch, prepare=lambda: node.write("work/train.py", "lr = 1\n"))
    _compare(bench, "run true", command("run", "--", "true"))
    _held_channel(bench)
    for number in range(3 if bench.quick else 20):
        pm.ctl("launch", f"job{number}", "--json", "--", "sleep 3600")
    _compare(bench, "status of 20 jobs", command("status"))
    _spawn(bench)


def _compare(bench, what, action, rounds=41, **options):
    times = bench.measure(
        rounds=rounds,
        today=lambda: action("orca-ctl"),
        released=lambda: action(release_0_1.PROGRAM),
        **options,
    )
    bench.ratio(f"{what} / release 0.1", times["today"], times["released"], at_most=_NOISE)


def _held_channel(bench):
    checkouts = {"orca-ctl": outside.CHECKOUT, release_0_1.PROGRAM: release_0_1.checkout()}
    clients = {
        program: bench.pm.start(sys.executable, "-c", _HOLD_A_CHANNEL, cwd=checkout, bufsize=0)
        for program, checkout in checkouts.items()
    }

    def read_many(program):
        clients[program].stdin.write(b"\n")
        assert clients[program].stdout.readline(), clients[program].stderr.read()

    _compare(bench, f"{_HELD_CALLS} held reads", read_many, rounds=21)


def _spawn(bench):
    project = repositories.make_project(bench.sandbox)
    site = Site(bench.pm, bench.node, project)
    site.configure_node(concurrency={"max_per_provider": 1000})
    bench.pm.configure(bench.node.name, max_workers=1000)
    names = (f"worker{number}" for number in itertools.count())

    def spawn(program):
        bench.pm.run(program, *spawn_words(bench.node, next(names)), cwd=project)

    _compare(bench, "spawn", spawn, rounds=11)
