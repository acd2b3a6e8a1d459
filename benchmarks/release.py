"""Today's product beside release 0.1, which is built from git history. Both use one node."""

import itertools
import os
import statistics
import sys

import psutil

from benchmarks import calls, copies, jobs, patches
from benchmarks.delivery import roomy_site
from tests.patch.helpers import update
from tests.support import outside, release_0_1, repositories
from tests.support.workers import spawn_words

_PROGRAMS = ("orca-ctl", release_0_1.PROGRAM)
# Two runs of one and the same build differ by about this much; by twice that if they take seconds,
# and so have few rounds.
_NOISE = 0.05
_HOLD_A_CHANNEL = """
import sys
from controller import Node
with Node("gpu1") as node:
    for line in sys.stdin:
        exec(line)
        print(flush=True)
"""


def run(bench):
    release_0_1.add_to(bench.pm)
    bench.node.write("notes.txt", calls.NOTES)
    _whole_commands(bench)
    _held_channel(bench)
    _copies(bench)
    _a_job(bench)
    _status(bench)
    _workers(bench)


def _compare(bench, what, action, rounds=15, **options):
    """Time `action(program)` for both releases."""
    contenders = {program: lambda program=program: action(program) for program in _PROGRAMS}
    times = bench.measure(rounds=rounds, **contenders, **options)
    bench.ratio(what, *times.values(), at_most=1 + _NOISE * (1 if rounds > 5 else 2))


def _command(bench, verb, *words, **options):
    return lambda program: bench.pm.run(program, verb, "-n", bench.node.name, *words, **options)


def _whole_commands(bench):
    _compare(bench, "A whole `read`", _command(bench, "read", "notes.txt"))
    _compare(
        bench,
        "A whole `patch`",
        _command(bench, "patch", "--workdir", "work", input=calls.PATCH),
        prepare=lambda: bench.node.write("work/train.py", "lr = 1\n"),
    )
    _compare(bench, "A whole `run true`", _command(bench, "run", "--", "true"))


def _held_channel(bench):
    checkouts = dict(zip(_PROGRAMS, (outside.CHECKOUT, release_0_1.checkout()), strict=True))
    clients = {
        program: bench.pm.start(sys.executable, "-c", _HOLD_A_CHANNEL, cwd=checkout, bufsize=0)
        for program, checkout in checkouts.items()
    }

    def held(statement):
        def action(program):
            clients[program].stdin.write(f"{statement}\n".encode())
            assert clients[program].stdout.readline(), clients[program].stderr.read()

        return action

    _compare(bench, "200 held reads", held("for _ in range(200): node.read('notes.txt')"))
    bench.node.write("work/f", patches.source(100_000))
    _compare(bench, "10 pages of 256 KiB", held("for _ in range(10): node.read('work/f')"))
    body = patches.hunks(30, 100_000)
    for what, lines, state in (
        ("A dry run of 30 hunks in 100,000 lines", body, "clean"),
        ("The same with a failing hunk", patches.with_a_failing_hunk(body), "conflict"),
    ):
        call = f"node.patch('work', {update('f', *lines)!r}, dry_run=True)"
        _compare(bench, what, held(f"assert {call}.state == {state!r}"))
    _command(bench, "launch", "log", "--", "seq 100000")("orca-ctl")
    _command(bench, "wait", "log")("orca-ctl")
    _compare(bench, "50 tails of a log", held("for _ in range(50): node.logs('log')"))


def _copies(bench):
    size = (16 if bench.quick else 256) << 20
    copies.write_data(bench, size)
    for verb in ("push", "pull"):
        copy = _command(bench, verb, "data", "copy")
        what = f"`{verb}` of {size >> 20} MiB"
        _compare(bench, what, copy, rounds=3, warm_up=0, prepare=lambda: copies.remove(bench))


def _a_job(bench):
    command = jobs.writer(bench.node, 50_000 if bench.quick else 500_000, unbuffered="")
    turns = [
        [jobs.write_as_a_job(bench, program, command) for program in _PROGRAMS]
        for _ in range(1 if bench.quick else 5)
    ]
    times = map(statistics.median, zip(*turns, strict=True))
    bench.ratio("A job's buffered writing", *times, at_most=1 + 2 * _NOISE)


def _status(bench):
    node, names = bench.node, (f"job{number}" for number in itertools.count())
    supervisors = {}

    def launch(program):
        supervisors[program] = name = next(names)
        _command(bench, "launch", name, "--json", "--", "sleep 3600")(program)

    _compare(bench, "A whole `launch`", launch, rounds=9)
    _compare(bench, "`status` of those 20 jobs", _command(bench, "status"))
    pids = (node.tmux("display", "-pt", f"={supervisors[p]}:", "#{pane_pid}") for p in _PROGRAMS)
    sizes = (psutil.Process(int(pid)).memory_info().rss for pid in pids)
    bench.memory_ratio("A supervisor's resident memory", *sizes, at_most=1 + _NOISE)


def _workers(bench):
    node = bench.node
    site = roomy_site(bench, node, repositories.make_project(bench.sandbox))
    names = (f"worker{number}" for number in itertools.count())
    latest = {}

    def spawn(program):
        words = spawn_words(node, next(names), "--json")
        latest[program] = bench.pm.run(program, *words, cwd=site.project).json

    def commit():
        for spawned in latest.values():
            repositories.commit(node, node.home / spawned["worktree"], {"f": os.urandom(8).hex()})

    def collect(program):
        _command(bench, "collect", latest[program]["session"], cwd=site.project)(program)

    _compare(bench, "A whole `spawn`", spawn, rounds=9)
    _compare(bench, "`collect`", collect, rounds=9, prepare=commit)
