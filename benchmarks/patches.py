"""Patches: the node's own time beside Codex's applier, and how time and memory grow."""

import hashlib
import os
import subprocess
import tracemalloc
from itertools import cycle

from benchmarks.harness import LINEAR
from node_agent.handlers import patch as handlers
from node_agent.protocol.patch import Patch
from tests.patch.helpers import CONTEXT, Tree, envelope, update
from tests.support.agent_programs import codex_native


def run(bench):
    applier = bench.pm.add_program("apply_patch", codex_native())
    tree = Tree(bench.pm.home / "work")
    with bench.pm.in_process():
        against_codex(bench, tree, applier)
        against_the_disk(bench, tree, applier)
        memory(bench, tree)
        growth(bench, tree)


def line(number):
    return f"    value_{number:07} = compute({number:07}, rate=0.5)"[:44]


def source(count):
    return "".join(f"{line(number)}\n" for number in range(count)).encode()


def hunks(count, lines):
    body = []
    for at in range(lines // count // 2, lines, lines // count):
        before, after = (
            [f" {line(n)}" for n in range(start, start + 3)] for start in (at - 3, at + 1)
        )
        body += ["@@", *before, f"-{line(at)}", f"+{line(at)}  # checked", *after]
    return body


def with_a_failing_hunk(body):
    """Change one line of context in the last hunk."""
    return [*body[:-5], body[-5].replace("compute", "evaluate"), *body[-4:]]


def ours(tree, text, state, dry_run=False):
    def call():
        result = handlers.patch(Patch(str(tree.root), text, dry_run=dry_run), CONTEXT)
        assert result.state == state, result.error
        assert all(conflict.closest for conflict in result.conflicts)

    return call


def codex(applier, tree, text, code):
    def call():
        done = subprocess.run([applier], input=text.encode(), cwd=tree.root, capture_output=True)
        assert done.returncode == code, done.stderr

    return call


def refill(tree, files):
    """Synced, so that no contender's fsync pays for this write."""

    def prepare():
        for name, data in files.items():
            write_synced(tree / name, data)

    return prepare


def write_synced(path, data):
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def against_codex(bench, tree, applier):
    data, body = source(100_000), hunks(30, 100_000)
    repetitive = [*[f" {line(0)}"] * 49, "-something else"]
    for what, content, lines, code, at_most, rounds in [
        ("A dry run of 30 hunks in 100,000 lines", data, body, 0, 0.6, 15),
        ("The same with a failing hunk", data, with_a_failing_hunk(body), 1, 1, 15),
        # Codex takes seconds over this one.
        ("A failing hunk in 100,000 equal lines", source(1) * 100_000, repetitive, 1, 0.1, 1),
    ]:
        text = update("f", *lines)
        times = bench.measure(
            rounds=rounds,
            prepare=refill(tree, {"f": content}),
            ours=ours(tree, text, "conflict" if code else "clean", dry_run=True),
            codex=codex(applier, tree, text, code),
        )
        bench.ratio(f"{what}, against Codex", times["ours"], times["codex"], at_most=at_most)


def against_the_disk(bench, tree, applier):
    text = update("f", *hunks(10, 300_000))
    copies = iter(range(1000))

    def floor():
        """Read, hash the old and the new bytes, and write the backup and the file with fsync."""
        data = (tree / "f").read_bytes()
        for path in (bench.pm.home / f"backup-{next(copies)}", tree / "f"):
            hashlib.sha256(data).digest()
            write_synced(path, data)

    times = bench.measure(
        rounds=11,
        prepare=refill(tree, {"f": source(300_000)}),
        ours=ours(tree, text, "applied"),
        floor=floor,
        codex=codex(applier, tree, text, 0),
    )
    what = "A durable apply of 10 hunks in 300,000 lines"
    bench.ratio(f"{what}, against its I/O", times["ours"], times["floor"], at_most=1.3)
    bench.ratio(f"{what}, against Codex", times["ours"], times["codex"])


def peak_bytes(prepare, call):
    """The most that Python's allocators held at once, beyond what they held before."""
    prepare()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def memory(bench, tree):
    data, body = source(100_000), hunks(30, 100_000)
    for what, content, lines, state in [
        ("an exact match", data, body, "applied"),
        ("a failing hunk", data, [*body, "-missing"], "conflict"),
        ("loose matches, CRLF", data.replace(b"\n", b"\r\n\t"), body, "applied"),
    ]:
        peak = peak_bytes(refill(tree, {"f": content}), ours(tree, update("f", *lines), state))
        bench.figure(
            f"Peak memory over the file's size: {what}", peak / len(content), "x", at_most=6
        )


def one_large_file(scale):
    lines = 100_000 * scale
    return {"f": source(lines)}, update("f", *hunks(30, lines))


def many_files(scale):
    files = dict.fromkeys((f"f{number}" for number in range(100 * scale)), source(200))
    body = hunks(2, 200)
    return files, envelope(
        *(part for name in files for part in [f"*** Update File: {name}", *body])
    )


def growth(bench, tree):
    for what, make in [
        ("45 MB against 4.5 MB", one_large_file),
        ("1,000 files against 100", many_files),
    ]:
        prepares, calls = {}, {}
        for size, scale in (("usual", 1), ("tenfold", 10)):
            files, text = make(scale)
            own = Tree(tree / size)
            prepares[size], calls[size] = refill(own, files), ours(own, text, "applied")
        # The two take turns, so that a busy disk slows both.
        turns = cycle(prepares.values())
        times = bench.measure(rounds=3, prepare=lambda turns=turns: next(turns)(), **calls)
        usual, tenfold = (peak_bytes(prepares[size], calls[size]) for size in calls)
        bench.ratio(f"A patch of {what}", times["tenfold"], times["usual"], at_most=LINEAR)
        bench.memory_ratio("Its peak memory", tenfold, usual, at_most=LINEAR)
