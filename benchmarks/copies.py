"""Paging a huge file, and push and pull against scp."""

import os
import statistics
import time

_GIGABYTE = 1 << 30
_PAGE_BYTES = 256 << 10


def run(bench):
    _paging(bench)
    _copies(bench)


def _paging(bench):
    text = b"step 120/500 loss 0.25 lr 0.001\n" * (1 << 15)
    # Both are too large to be hashed. What lies before the text is a hole, to spare the disk.
    starts = {"small": 8 << 20, "huge": 5 * _GIGABYTE}
    for name, start in starts.items():
        with open(bench.node.home / name, "wb") as file:
            file.seek(start)
            file.write(text)
    with bench.pm.client(bench.node.name) as client:

        def page(name):
            assert len(client.read(name, offset_bytes=starts[name]).content) == _PAGE_BYTES

        times = bench.measure(rounds=101, small=lambda: page("small"), huge=lambda: page("huge"))
    bench.ratio("A page of 5 GB, against one of 9 MB", times["huge"], times["small"], at_most=1.2)


def write_data(bench, size):
    """Give the PM and the node a file named `data`."""
    block = os.urandom(1 << 20)
    with open(bench.pm.home / "data", "wb") as file:
        file.writelines(block for _ in range(size >> 20))
    os.link(bench.pm.home / "data", bench.node.home / "data")


def remove(bench):
    """Remove the copies, and sync, so that no contender pays for what another has written."""
    for machine in bench.pm, bench.node:
        (machine.home / "copy").unlink(missing_ok=True)
    os.sync()


def _copies(bench):
    """We sync the file and scp does not, so scp's copy is also timed until it is on the disk."""
    pm, node = bench.pm, bench.node
    size = _GIGABYTE // 16 if bench.quick else _GIGABYTE
    write_data(bench, size)
    # -O: the node's sshd has no SFTP subsystem.
    scp = ["scp", "-O", "-q", *bench.ssh()[1:-1]]
    pm.run(*bench.ssh(), "true")  # Ours has its connection open too.

    def seconds(*command):
        began = time.perf_counter()
        pm.run(*command)
        return time.perf_counter() - began

    def turn(verb, ends, receiver):
        remove(bench)
        ours = seconds("orca-ctl", verb, "-n", node.name, "data", "copy")
        remove(bench)
        theirs = seconds(*scp, *ends)
        return ours, theirs, theirs + seconds("sync", receiver.home / "copy")

    for verb, *rest in (
        ("push", ("data", f"{node.name}:copy"), node),
        ("pull", (f"{node.name}:data", "copy"), pm),
    ):
        turns = [turn(verb, *rest) for _ in range(1 if bench.quick else 3)]
        ours, theirs, synced = map(statistics.median, zip(*turns, strict=True))
        what = f"`{verb}` of {size >> 20:,} MiB, against `scp`"
        bench.speed_ratio(what, size, ours, theirs, at_least=0.9)
        bench.speed_ratio("Against `scp` and then `sync`", size, ours, synced)
