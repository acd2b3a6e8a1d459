"""The queue, beside pueue and task-spooler. Each is driven on the machine that runs the jobs."""

import json
import statistics
import time
from contextlib import ExitStack, contextmanager

import psutil

from benchmarks import spoolers
from tests.support.waiting import wait_until

SLOTS = 2
_SECONDS = 1800


def run(bench):
    bench.sandbox.add_local()
    _limit_slots(bench.pm)
    rivals = {"task-spooler": spoolers.task_spooler}
    if spoolers.find_pueue():
        rivals["pueue"] = spoolers.pueue
    else:
        print("  pueue was not found, so its target is MISSED: install it, or micromamba")
        bench.missed.append("short jobs against pueue")
    _short_jobs(bench, rivals)
    _submitting_and_waiting(bench, rivals)
    _status_of_a_long_queue(bench)


def _short_jobs(bench, rivals):
    count = 6 if bench.quick else 200
    seconds = {name: [] for name in ("ours", *rivals)}
    for turn in range(1 if bench.quick else 3):
        began = time.perf_counter()
        _submit(bench, "local", f"short{turn}", count)
        bench.pm.ctl("wait", "-n", "local", f"short{turn}", timeout=_SECONDS)
        seconds["ours"].append(time.perf_counter() - began)
        for name, start in rivals.items():
            with start(bench, SLOTS) as rival:
                began = time.perf_counter()
                rival.submit(count, "touch done-$i", then=rival.wait)
                seconds[name].append(time.perf_counter() - began)
                assert len(list(rival.machine.home.glob("done-*"))) == count
        assert len(list(bench.pm.home.glob(f"short{turn}-done-*"))) == count
    times = {name: statistics.median(samples) for name, samples in seconds.items()}
    for name in rivals:
        what = f"{count} short jobs on {SLOTS} slots against {name}"
        bench.ratio(what, times["ours"], times[name], at_most=0.5 if name == "pueue" else None)


def _submitting_and_waiting(bench, rivals):
    # task-spooler keeps a process and a connection for each job, and takes fewer than 1,000.
    counts = {"ours": 1000, "pueue": 1000, "task-spooler": 900}
    counts = dict.fromkeys(counts, 10) if bench.quick else counts
    with _slots_taken(bench, "local"), ExitStack() as stack:
        times = {}
        for session, count in (("one", 1), ("many", counts["ours"])):
            began = time.perf_counter()
            _submit(bench, "local", session, count)
            times[session] = time.perf_counter() - began
        bench.ratio(
            f"submitting {count:,} points against 1", times["many"], times["one"], at_most=2
        )
        waiting = {"ours": lambda: _queue_processes(bench.pm)}
        for name in rivals:
            rival = stack.enter_context(rivals[name](bench, SLOTS))
            rival.submit(SLOTS, f"sleep {_SECONDS}")
            began = time.perf_counter()
            rival.submit(counts[name], "true")
            what = f"the same against {counts[name]:,} jobs in {name}"
            bench.ratio(what, times["many"], time.perf_counter() - began)
            waiting[name] = rival.processes
        _cost_of_waiting(bench, waiting)
        assert not list(bench.pm.home.glob("many-done-*")), "the points did not wait"
        for session in times:
            bench.pm.ctl("stop", "-n", "local", session)


def _cost_of_waiting(bench, finders):
    def busy_seconds():
        return {name: sum(sum(p.cpu_times()[:4]) for p in found) for name, found in waiting.items()}

    time.sleep(3 if bench.quick else 10)  # Let what the submissions started come to rest.
    waiting = {name: find() for name, find in finders.items()}
    before, seconds = busy_seconds(), 2 if bench.quick else 60
    time.sleep(seconds)
    after = busy_seconds()
    for name, found in waiting.items():
        count, memory, share = (1, 30, 0.5) if name == "ours" else (None, None, None)
        megabytes = sum(process.memory_info().rss for process in found) / 1e6
        percent = 100 * (after[name] - before[name]) / seconds
        bench.figure(f"{name}: processes while the jobs wait", len(found), at_most=count)
        bench.figure("  their resident memory", megabytes, "MB", at_most=memory)
        bench.figure("  their CPU", percent, "%", at_most=share)


def _status_of_a_long_queue(bench):
    counts = {"few": 10, "many": 100 if bench.quick else 10_000}
    with ExitStack() as stack:
        for name, count in counts.items():
            _limit_slots(bench.sandbox.add_node(name))
            stack.enter_context(_slots_taken(bench, name))
            _submit(bench, name, "sweep", count)
            stack.callback(bench.pm.ctl, "stop", "-n", name, "sweep")
        times = bench.measure(
            **{name: lambda name=name: bench.pm.ctl("status", "-n", name) for name in counts}
        )
    what = f"status with {counts['many']:,} queued against 10"
    bench.ratio(what, times["many"], times["few"], at_most=2)


def _submit(bench, node, session, count):
    values = ",".join(map(str, range(count)))
    command = ["touch", f"{session}-done-{{i}}"]
    bench.pm.ctl_json("launch", "-n", node, session, "--each", f"i={values}", "--", *command)


@contextmanager
def _slots_taken(bench, node):
    """Fill the node's slots, so that whatever is submitted meanwhile waits."""
    names = [f"blocker{slot}" for slot in range(SLOTS)]
    for name in names:
        bench.pm.ctl_json("launch", "-n", node, name, "--enqueue", "--", f"sleep {_SECONDS}")
    yield
    for name in names:
        bench.pm.ctl("stop", "-n", node, name)


def _limit_slots(machine):
    path = machine.config_dir / "orchestration-personal.json"
    config = json.loads(path.read_text()) if path.exists() else {}
    machine.write(path, json.dumps(config | {"concurrency": {"max_jobs": SLOTS}}))


def _queue_processes(machine):
    def find():
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if (words := process.info["cmdline"] or [])[-1:] == ["advance"]
            and words[-2].startswith(f"{machine.home}/")
        ]

    return wait_until(find, "the queue's process")
