"""What `status` costs: of one busy node, of ten times the jobs, and of fifty nodes."""

import socket
from contextlib import ExitStack

import psutil

from benchmarks import peers
from benchmarks.harness import LINEAR
from controller.archive.sources import build_id

_TIMEOUT_SECONDS = 5
_TRAINING = "echo step 120/500 loss 0.25; exec sleep 3600"
# With no input it greets and exits, so clush is spared the work of an answer.
_START_ARCHIVE = f"sh ~/.local/share/orca-fleet/start {build_id()} serve >/dev/null"


def run(bench):
    _running_jobs(bench)
    _many_nodes(bench)


def _status(bench, names, code=0):
    return lambda: bench.pm.ctl("status", "-n", ",".join(names), code=code)


def _running_jobs(bench):
    counts = {"usual": 20, "tenfold": 30 if bench.quick else 200}
    usual = _node_with_jobs(bench, "usual", counts["usual"])
    usual.write("notes.txt", "a line of text\n" * 20)
    times = bench.measure(
        rounds=41,
        status=_status(bench, ["usual"]),
        clush=peers.clush(bench, [usual], "cat notes.txt"),
    )
    bench.ratio("status of 20 jobs / clush cat", times["status"], times["clush"], at_most=1.2)

    tenfold = _node_with_jobs(bench, "tenfold", counts["tenfold"])
    with ExitStack() as stack:
        clients = {name: stack.enter_context(bench.pm.client(name)) for name in counts}
        assert all(len(clients[name].status().jobs) == count for name, count in counts.items())
        times = bench.measure(**{name: client.status for name, client in clients.items()})
        small, large = (_server_bytes(bench, node) for node in (usual, tenfold))
    what = f"{counts['tenfold']} running jobs against 20, on a held channel"
    bench.ratio(f"time, {what}", times["tenfold"], times["usual"], at_most=LINEAR)
    bench.figure(f"the server's memory, {what}", large / small, "x", at_most=LINEAR)


def _node_with_jobs(bench, name, count):
    node = bench.sandbox.add_node(name)
    with bench.pm.client(name) as client:
        for number in range(count):
            client.launch(f"train{number}", _TRAINING)
    return node


def _server_bytes(bench, node):
    for process in bench.sandbox.processes():
        try:
            if process.cmdline()[-1:] == ["serve"] and process.environ()["HOME"] == str(node.home):
                return process.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    raise AssertionError(f"no server runs on {node.name}")


def _many_nodes(bench):
    nodes = [bench.sandbox.add_node(f"n{number}") for number in range(5 if bench.quick else 50)]
    names = [node.name for node in nodes]
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as silent:
        dead = _dead_nodes(bench, silent.getsockname()[1])
        times = bench.measure(
            rounds=7,
            status=_status(bench, names),
            archive=peers.clush(
                bench, nodes, "python3 ~/.local/share/orca-fleet/orca-node.pyz --version"
            ),
            unpacked=peers.clush(bench, nodes, _START_ARCHIVE),
            with_dead=_status(bench, names + dead),
        )
    what = f"status of {len(nodes)} nodes"
    bench.ratio(
        f"{what} / clush starting the archive", times["status"], times["archive"], at_most=1.25
    )
    bench.ratio(f"{what} / clush starting the unpacked build", times["status"], times["unpacked"])
    added = (times["with_dead"] - times["status"]) / _TIMEOUT_SECONDS
    bench.figure("what ten silent nodes add", added, "timeouts", at_most=1)


def _dead_nodes(bench, port):
    """Each accepts the connection and never speaks, which is the slowest way to be dead."""
    names = [f"dead{number}" for number in range(10)]
    entry = f"Host {' '.join(names)}\nHostName 127.0.0.1\nPort {port}\nProxyCommand none\n"
    bench.pm.ssh_config.write_text(entry + bench.pm.ssh_config.read_text())
    for name in names:
        bench.pm.configure(name, enabled=True, connect_timeout_seconds=_TIMEOUT_SECONDS)
    return names
