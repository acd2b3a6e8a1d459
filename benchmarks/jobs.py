"""The registry at scale, and what a supervisor costs."""

import os
import shutil
import statistics
import time

import psutil

from benchmarks import resources
from tests.support.waiting import wait_until

_WRITER = """
import os, sys, time
began = time.perf_counter()
for step in range(int(sys.argv[1])):
    print(f"step {step} loss {1 / (step + 1):.6f} lr 0.0003 tokens {step * 4096}")
sys.stdout.flush()
with open("seconds.new", "w") as result:
    result.write(str(time.perf_counter() - began))
os.rename("seconds.new", "seconds")
"""
_LINE_BYTES = 54


def run(bench):
    node = bench.node
    bench.pm.ctl_json("launch", "-n", node.name, "idle", "--", "seq 100000; sleep 3600")
    supervisor = psutil.Process(int(node.tmux("display", "-pt", "=idle:", "#{pane_pid}")))
    _registry(bench)
    # By now it has settled, and it can idle while the rest is measured.
    began, before = time.monotonic(), resources.busy_seconds(supervisor)
    _writing_speed(bench)
    share = (resources.busy_seconds(supervisor) - before) / (time.monotonic() - began)
    bench.figure("An idle supervisor's share of a core", 100 * share, "%", at_most=0.2)
    bench.figure("Its resident memory", supervisor.memory_info().rss / 1e6, "MB", at_most=30)


def _registry(bench):
    counts = {"few": 10, "many": 500 if bench.quick else 10_000}
    for name, count in counts.items():
        add_finished_jobs(bench, bench.sandbox.add_node(name), count)
    statuses = {name: lambda name=name: bench.pm.ctl_json("status", "-n", name) for name in counts}
    times = bench.measure(**statuses)
    what = f"`status` with {counts['many']:,} finished jobs, against 10"
    bench.ratio(what, times["many"], times["few"], at_most=1.2)

    def start_jobs():
        for node in bench.sandbox.nodes[-2:]:
            _run_to_its_end(bench, node, "last")

    # Then `status` has to find out what has been archived.
    times = bench.measure(rounds=3, warm_up=0, prepare=start_jobs, **statuses)
    bench.ratio("The same, just after a launch", times["many"], times["few"])


def add_finished_jobs(bench, node, count):
    model = _run_to_its_end(bench, node, "model")
    jobs = node.home / ".local/state/orca/hosts" / node.name / "jobs"
    for number in range(count - 2):
        copy = jobs / f"job{number}-20260101T000000Z-{number:08x}"
        shutil.copytree(jobs / model["job_id"], copy, copy_function=os.link)
    # As any launch does, this one archives the old ones.
    _run_to_its_end(bench, node, "last")


def _run_to_its_end(bench, node, session):
    job = bench.pm.ctl_json("launch", "-n", node.name, session, "--", "echo done")["job"]
    bench.pm.ctl("wait", "-n", node.name, session)
    return job


def _writing_speed(bench):
    """A job has PYTHONUNBUFFERED=1 unless told otherwise, so both kinds of writer are compared."""
    per_line = {}
    for what, unbuffered, lines in (("buffered", "", 1_000_000), ("unbuffered", "1", 400_000)):
        lines //= 10 if bench.quick else 1
        command = writer(bench.node, lines, unbuffered)
        seconds = {"job": [], "plain": []}
        for _ in range(1 if bench.quick else 7):
            seconds["job"].append(write_as_a_job(bench, "orca-ctl", command))
            bench.node.sh(f"{command} > plain.log")
            seconds["plain"].append(_take_seconds(bench.node))
        job, plain = map(statistics.median, seconds.values())
        title = f"A job's {what} writing, against a redirect"
        bench.speed_ratio(title, lines * _LINE_BYTES, job, plain, at_least=0.95)
        per_line[what] = job / lines, plain / lines
    title = "A job's default, unbuffered, against a redirect's default, buffered"
    bench.speed_ratio(title, _LINE_BYTES, per_line["unbuffered"][0], per_line["buffered"][1])


def writer(node, lines, unbuffered):
    """The command of a program that does nothing but print training lines."""
    node.write("writer.py", _WRITER)
    return f"PYTHONUNBUFFERED={unbuffered} python3 writer.py {lines}"


def write_as_a_job(bench, program, command):
    """Return the seconds that the writer took, by its own clock."""
    node = bench.node
    bench.pm.run(program, "launch", "-n", node.name, "writer", "--json", "--", command)
    # Asking for status meanwhile would take one of the cores.
    wait_until((node.home / "seconds").exists)
    bench.pm.run(program, "wait", "-n", node.name, "writer")
    return _take_seconds(node)


def _take_seconds(node):
    path = node.home / "seconds"
    seconds = float(path.read_text())
    path.unlink()
    return seconds
