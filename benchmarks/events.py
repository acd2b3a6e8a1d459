"""Events: how soon they arrive, what an idle follower costs, and ten times the usual journal.

Delivery is timed from the write that lets a job exit. Memory is the larger of the two ends' peaks.
"""

import statistics
import subprocess
import time
from contextlib import contextmanager

import psutil

from benchmarks.harness import LINEAR
from controller import Fleet
from node_agent.events import places
from node_agent.events.lines import Line, StoredEvent
from node_agent.protocol.events import timestamp
from tests.support.waiting import wait_until

USUAL_EVENTS = 1000
IDLE_NODES = 20


def run(bench):
    with _idling(bench):
        _delivery(bench)
        _long_journal(bench)


def _delivery(bench):
    node, followed, notified = bench.node, [], []
    bench.pm.ctl("config", "set", "-n", node.name, "notify_command", "touch told")
    node.run("mkfifo", "go")
    told = node.home / "told"
    with bench.pm.client(node.name) as client, Fleet([node.name]).events("now", follow=True) as new:
        for number in range(3 if bench.quick else 11):
            client.launch(f"job{number}", "read < go")
            next(event for event in new if event.kind == "started")
            time.sleep(0.3 + number / 50)  # So that the ends fall at every point of a poll.
            (node.home / "go").write_text("\n")
            began = time.time()
            next(event for event in new if event.kind == "done")
            followed.append(time.time() - began)
            wait_until(told.exists)
            notified.append(told.stat().st_mtime - began)
            told.unlink()
    bench.pm.ctl("config", "set", "-n", node.name, "notify_command", "null")
    bench.figure("From a job's end to a follower, median", statistics.median(followed), "s")
    bench.figure("From a job's end to a follower, slowest", max(followed), "s", at_most=1)
    bench.figure("From a job's end to notify_command, median", statistics.median(notified), "s")


def _long_journal(bench):
    pm = bench.sandbox.add_local()
    usual = USUAL_EVENTS // (10 if bench.quick else 1)
    reading, appending, memory, written = {}, {}, {}, 0
    with pm.in_process():
        journal = places.everywhere()[0]
    for size in (usual, 10 * usual):
        _append(journal, range(written, size))
        written = size
        reading[size] = bench.measure(rounds=5, ours=lambda: pm.ctl("events", "-n", "local"))[
            "ours"
        ]
        memory[size] = _peak_memory(pm, "orca-ctl", "events", "-n", "local", "--json")
        appending[size] = bench.measure(ours=lambda: _append(journal, [0]))["ours"]
    large, what = 10 * usual, f"a journal of {10 * usual:,} events, against {usual:,}"
    bench.ratio(f"`events` on {what}", reading[large], reading[usual], at_most=LINEAR)
    bench.memory_ratio(f"Its peak memory on {what}", memory[large], memory[usual], at_most=LINEAR)
    bench.ratio(f"Appending to {what}", appending[large], appending[usual], at_most=LINEAR)


def _append(journal, numbers):
    now = timestamp(time.time())
    with journal.writing(10) as writer:
        for number in numbers:
            name = f"sweep-{number}"
            job_id = f"{name}-20260101T000000Z-00000000"
            writer.latest(job_id)
            event = StoredEvent(
                time=now, kind="done", session=name, job_id=job_id, message="after 5m", exit_code=0
            )
            writer.add(Line(key=job_id, mark="done - 00000000", event=event))


def _peak_memory(pm, *argv):
    """The most bytes that the command, or the node's process under it, is seen to hold."""
    process = pm.start(*argv, stdout=subprocess.DEVNULL)
    top, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        try:
            peak = max(peak, *(one.memory_info().rss for one in [top, *top.children(True)]))
        except psutil.Error:
            continue
        time.sleep(0.002)
    return peak


@contextmanager
def _idling(bench):
    """Follow other nodes, on which nothing happens, for as long as the block lasts."""
    count = 2 if bench.quick else IDLE_NODES
    nodes = [bench.sandbox.add_node(f"idle{number}") for number in range(count)]
    for number in range(10):
        bench.pm.ctl("launch", f"long{number}", "-n", nodes[0].name, "--", "sleep 3600")
    names = ",".join(node.name for node in nodes)
    follower = bench.pm.start("orca-ctl", "events", "-n", names, "--follow", "--since", "now")
    greeted = set()
    while len(greeted) < count:
        _, _, name, _, kind, *_ = follower.stdout.readline().decode().split()
        greeted |= {name} if kind == "node_up" else set()
    time.sleep(2)
    watched = {
        f"A follower of {count} idle nodes, on the PM": psutil.Process(follower.pid),
        "Its process on a node with ten running jobs": _server_of(bench, nodes[0]),
        "Its process on a node with none": _server_of(bench, nodes[1]),
    }
    before = {what: sum(process.cpu_times()[:2]) for what, process in watched.items()}
    began = time.monotonic()
    yield
    seconds = time.monotonic() - began
    for what, process in watched.items():
        percent = 100 * (sum(process.cpu_times()[:2]) - before[what]) / seconds
        bench.figure(what, percent, "% CPU", at_most=1.5)


def _server_of(bench, node):
    servers = (one for one in bench.sandbox.processes() if "serve" in one.cmdline())
    return next(one for one in servers if one.environ()["HOME"] == str(node.home))
