"""The queue, beside pueue and task-spooler. Each is driven on the machine that runs the jobs."""

import json
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from benchmarks import resources, spoolers
from benchmarks.harness import LINEAR

SLOTS = 2
_SECONDS = 1800


def run(bench):
    bench.sandbox.add_local()
    _limit_slots(bench.pm)
    rivals = {"task-spooler": spoolers.task_spooler}
    if spoolers.find_pueue():
        rivals["pueue"] = spoolers.pueue
    else:
        bench.missed.append("Short jobs: pueue was not found; install it, or micromamba")
    _short_jobs(bench, rivals)
    _submitting_and_waiting(bench, rivals)
    _status_of_a_long_queue(bench)
    _ten_times_the_entries(bench)


def _seconds(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def _short_jobs(bench, rivals):
    """Each contender has one turn, which is already an average over all its jobs."""
    count = 6 if bench.quick else 200
    bench.pm.ctl("run", "-n", "local", "--", "true")  # The first login is slower than the rest.
    ours = _seconds(_submit, bench, "local", "short", count)
    ours += _seconds(bench.pm.ctl, "wait", "-n", "local", "short", timeout=_SECONDS)
    assert len(list(bench.pm.home.glob("short-done-*"))) == count
    for name, start in rivals.items():
        with start(bench, SLOTS) as rival:
            theirs = _seconds(rival.submit, count, "touch done-$i", then=rival.wait)
            assert len(list(rival.machine.home.glob("done-*"))) == count
        what = f"{count} short jobs on {SLOTS} slots, against {name}"
        bench.ratio(what, ours, theirs, at_most=0.5 if name == "pueue" else None)


def _submitting_and_waiting(bench, rivals):
    # task-spooler keeps a process and a connection for each job, and takes fewer than 1,000.
    counts = {"ours": 1000, "pueue": 1000, "task-spooler": 900}
    counts = dict.fromkeys(counts, 10) if bench.quick else counts
    with _slots_taken(bench, "local"), ExitStack() as stack:
        one = _seconds(_submit, bench, "local", "one", 1)
        many = _seconds(_submit, bench, "local", "many", counts["ours"])
        bench.ratio(f"Submitting {counts['ours']:,} points, against one", many, one, at_most=2)
        waiting = {"ours": lambda: resources.processes(bench, bench.pm, "advance")}
        for name in rivals:
            rival = stack.enter_context(rivals[name](bench, SLOTS))
            rival.submit(SLOTS, f"sleep {_SECONDS}")
            theirs = _seconds(rival.submit, counts[name], "true")
            bench.ratio(f"Against {counts[name]:,} jobs in {name}", many, theirs)
            waiting[name] = rival.processes
        _cost_of_waiting(bench, waiting)
        assert not list(bench.pm.home.glob("many-done-*")), "the points did not wait"
        for session in ("one", "many"):
            bench.pm.ctl("stop", "-n", "local", session)


def _cost_of_waiting(bench, finders):
    def busy_seconds():
        return {name: sum(map(resources.busy_seconds, found)) for name, found in waiting.items()}

    time.sleep(2)  # Let what the submissions started come to rest.
    waiting = {name: find() for name, find in finders.items()}
    before, seconds = busy_seconds(), 1 if bench.quick else 10
    time.sleep(seconds)
    after = busy_seconds()
    for name, found in waiting.items():
        count, memory, share = (1, 30, 0.5) if name == "ours" else (None, None, None)
        megabytes = sum(process.memory_info().rss for process in found) / 1e6
        percent = 100 * (after[name] - before[name]) / seconds
        bench.figure(f"Processes while those jobs wait: {name}", len(found), at_most=count)
        bench.figure("Their resident memory", megabytes, "MB", at_most=memory)
        bench.figure("Their share of a core", percent, "%", at_most=share)


def _status_of_a_long_queue(bench):
    counts = {"few": 10, "many": 100 if bench.quick else 10_000}
    with ExitStack() as stack:
        for name, count in counts.items():
            _limit_slots(bench.sandbox.add_node(name))
            stack.enter_context(_slots_taken(bench, name))
            _submit(bench, name, "sweep", count)
            stack.callback(bench.pm.ctl, "stop", "-n", name, "sweep")
        times = bench.measure(
            rounds=11,
            **{name: lambda name=name: bench.pm.ctl("status", "-n", name) for name in counts},
        )
    what = f"`status` with {counts['many']:,} points queued, against 10"
    bench.ratio(what, times["many"], times["few"], at_most=2)


def _ten_times_the_entries(bench):
    """All the entries would take minutes to run, so the pace of the first few stands for them."""
    first = 2 if bench.quick else 20
    for kind, submit, usual in (("points", _as_a_sweep, 1000), ("entries", _one_by_one, 30)):
        usual = 5 if bench.quick else usual
        small, large = (_costs(bench, kind, submit, count, first) for count in (usual, 10 * usual))
        what = f"Submitting {10 * usual:,} {kind}, against {usual:,}"
        bench.ratio(what, large.submitting, small.submitting, at_most=LINEAR)
        bench.ratio("Their `status`", large.status, small.status, at_most=LINEAR)
        what = f"The time for each of the first {first} to run"
        bench.ratio(what, large.running, small.running, at_most=LINEAR / 10)
        bench.memory_ratio("The queue's peak memory", large.memory, small.memory, at_most=LINEAR)


class _Costs(NamedTuple):
    submitting: float
    status: float
    running: float
    memory: int


def _costs(bench, kind, submit, count, first):
    node = bench.sandbox.add_node(f"{kind}{count}")
    _limit_slots(node)
    done = node.write("done", "")
    with bench.pm.client(node.name) as client:
        with _slots_taken(bench, node.name):
            client.status()
            # The last entry never ends, so the queue's process stays to be measured.
            client.launch("last", f"sleep {_SECONDS}", priority=-1)
            submitting = _seconds(submit, client, count)
            status = bench.measure(rounds=5, status=client.status)["status"]
        began, at_first = time.perf_counter(), done.stat().st_size
        while (ran := done.stat().st_size - at_first) < min(first, count - at_first):
            assert time.perf_counter() - began < _SECONDS
            time.sleep(0.01)
        running = (time.perf_counter() - began) / max(ran, 1)
        memory = max(map(resources.peak_bytes, resources.processes(bench, node, "advance")))
    bench.pm.ctl("stop", "-n", node.name, "last", "entry*", code=None)  # Some are just ending.
    return _Costs(submitting, status, running, memory)


def _as_a_sweep(client, count):
    client.launch("entry", ": {i}; echo >> done", each={"i": list(range(count))})


def _one_by_one(client, count):
    for number in range(count):
        client.launch(f"entry{number}", "echo >> done", enqueue=True)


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
    bench.pm.ctl("stop", "-n", node, *names)


def _limit_slots(machine):
    path = machine.config_dir / "orchestration-personal.json"
    config = json.loads(path.read_text()) if path.exists() else {}
    machine.write(path, json.dumps(config | {"concurrency": {"max_jobs": SLOTS}}))
