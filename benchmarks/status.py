"""What `status` costs: of one busy node, of ten times the jobs, and of fifty nodes."""

import socket
from contextlib import ExitStack

from benchmarks import peers, resources
from benchmarks.harness import LINEAR
from controller.archive.sources import build_id

_TIMEOUT_SECONDS = 3
_TRAINING = "echo step 120/500 loss 0.25; exec sleep 3600"
_START_ARCHIVE = "python3 ~/.local/share/orca-fleet/orca-node.pyz --version"
# With no input it greets and exits, so clush is spared the work of an answer.
_START_UNPACKED = f"sh ~/.local/share/orca-fleet/start {build_id()} serve >/dev/null"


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
        status=_status(bench, ["usual"]),
        clush=peers.clush(bench, [usual], "cat notes.txt"),
    )
    what = "`status` of 20 running jobs, against `clush cat`"
    bench.ratio(what, times["status"], times["clush"], at_most=1.2)

    tenfold = _node_with_jobs(bench, "tenfold", counts["tenfold"])
    with ExitStack() as stack:
        clients = {name: stack.enter_context(bench.pm.client(name)) for name in counts}
        assert all(len(clients[name].status().jobs) == count for name, count in counts.items())
        times = bench.measure(**{name: client.status for name, client in clients.items()})
        small, large = (
            max(map(resources.peak_bytes, resources.processes(bench, node, "serve")))
            for node in (usual, tenfold)
        )
    what = f"A held `status` of {counts['tenfold']} running jobs, against 20"
    bench.ratio(what, times["tenfold"], times["usual"], at_most=LINEAR)
    bench.memory_ratio("The server's peak memory", large, small, at_most=LINEAR)


def _node_with_jobs(bench, name, count):
    node = bench.sandbox.add_node(name)
    with bench.pm.client(name) as client:
        for number in range(count):
            client.launch(f"train{number}", _TRAINING)
    return node


def _many_nodes(bench):
    nodes = [bench.sandbox.add_node(f"n{number}") for number in range(5 if bench.quick else 50)]
    names = [node.name for node in nodes]
    unpacked = peers.clush(bench, nodes, _START_UNPACKED)
    # These open the connections. shiv's cache is filled once, since every node has the same.
    _status(bench, names)(), unpacked(), peers.clush(bench, nodes[:1], _START_ARCHIVE)()
    for node in nodes[1:]:
        (node.home / ".shiv").symlink_to(nodes[0].home / ".shiv")
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as silent:
        dead = _dead_nodes(bench, silent.getsockname()[1])
        times = bench.measure(
            rounds=3,
            warm_up=0,
            status=_status(bench, names),
            archive=peers.clush(bench, nodes, _START_ARCHIVE),
            unpacked=unpacked,
            with_dead=_status(bench, names + dead),
        )
    what = f"`status` of {len(nodes)} nodes, against `clush` starting `orca-node.pyz`"
    bench.ratio(what, times["status"], times["archive"], at_most=1.25)
    bench.ratio("Against `clush` starting the unpacked build", times["status"], times["unpacked"])
    added = (times["with_dead"] - times["status"]) / _TIMEOUT_SECONDS
    bench.figure("What ten silent nodes add", added, "timeouts", at_most=1)


def _dead_nodes(bench, port):
    """Each accepts the connection and never speaks, which is the slowest way to be dead."""
    names = [f"dead{number}" for number in range(10)]
    entry = f"Host {' '.join(names)}\nHostName 127.0.0.1\nPort {port}\nProxyCommand none\n"
    bench.pm.ssh_config.write_text(entry + bench.pm.ssh_config.read_text())
    for name in names:
        bench.pm.configure(name, enabled=True, connect_timeout_seconds=_TIMEOUT_SECONDS)
    return names
