"""The registry at scale, and what a supervisor costs."""

import shutil
import time

import psutil

from tests.support.waiting import wait_until

WRITER = """
import sys, time
began = time.perf_counter()
for step in range({lines}):
    print(f"step {{step}} loss {{1 / (step + 1):.6f}} lr 0.0003 tokens {{step * 4096}}")
sys.stdout.flush()
with open("seconds", "w") as result:
    result.write(str(time.perf_counter() - began))
"""


def run(bench):
    _registry(bench)
    _writing_speed(bench)
    _idle_supervisor(bench)


def _registry(bench):
    counts = {"few": 10, "many": 500 if bench.quick else 10_000}
    for name, count in counts.items():
        node = bench.sandbox.add_node(name)
        model = _run_to_its_end(bench, node, "model", "echo done")
        jobs = node.home / ".local/state/orca/hosts" / name / "jobs"
        for number in range(count - 2):
            copy = jobs / f"job{number}-20260101T000000Z-{number:08x}"
            shutil.copytree(jobs / model["job_id"], copy)
        # As any launch does, this one archives the old ones.
        _run_to_its_end(bench, node, "last", "echo done")
    times = bench.measure(
        **{name: lambda name=name: bench.pm.ctl_json("status", "-n", name) for name in counts}
    )
    what = f"status with {counts['many']:,} finished jobs against 10"
    bench.ratio(what, times["many"], times["few"], at_most=1.2)


def _writing_speed(bench):
    node = bench.node
    node.write("writer.py", WRITER.format(lines=100_000 if bench.quick else 2_000_000))
    seconds = {"job": [], "plain": []}
    for _ in range(2 if bench.quick else 9):
        bench.pm.ctl_json("launch", "-n", node.name, "writer", "--", "python3 writer.py")
        # Asking for status meanwhile would take one of the cores.
        wait_until((node.home / "seconds").exists)
        bench.pm.ctl("wait", "-n", node.name, "writer")
        seconds["job"].append(_take_seconds(node))
        node.sh("python3 writer.py > plain.log")
        seconds["plain"].append(_take_seconds(node))
    job, plain = (sorted(times)[len(times) // 2] for times in seconds.values())
    bench.figure("a job's writing speed against a plain redirect", plain / job, "x", at_least=0.95)


def _take_seconds(node):
    path = node.home / "seconds"
    seconds = float(path.read_text())
    path.unlink()
    return seconds


def _idle_supervisor(bench):
    node = bench.node
    bench.pm.ctl_json("launch", "-n", node.name, "idle", "--", "seq 100000; sleep 600")
    supervisor = psutil.Process(int(node.tmux("display", "-pt", "=idle:", "#{pane_pid}")))
    time.sleep(1 if bench.quick else 10)
    seconds = 3 if bench.quick else 60
    before = sum(supervisor.cpu_times()[:2])
    time.sleep(seconds)
    busy = sum(supervisor.cpu_times()[:2]) - before
    bench.figure("an idle supervisor's CPU", 100 * busy / seconds, "%", at_most=0.2)
    bench.figure("its resident memory", supervisor.memory_info().rss / 1e6, "MB", at_most=30)


def _run_to_its_end(bench, node, session, command):
    job = bench.pm.ctl_json("launch", "-n", node.name, session, "--", command)["job"]
    bench.pm.ctl("wait", "-n", node.name, session)
    return job
