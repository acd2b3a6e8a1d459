"""Paging a huge file, and push and pull against scp."""

import os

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
    bench.ratio("a page of 5 GB against one of 9 MB", times["huge"], times["small"], at_most=1.2)


def _copies(bench):
    pm, node = bench.pm, bench.node
    size = _GIGABYTE // 16 if bench.quick else _GIGABYTE
    block = os.urandom(1 << 20)
    with open(pm.home / "data", "wb") as file:
        file.writelines(block for _ in range(size >> 20))
    os.link(pm.home / "data", node.home / "data")
    # -O: the node's sshd has no SFTP subsystem.
    scp = ["scp", "-O", "-q", *bench.ssh()[1:-1]]

    def remove_copies():
        for machine in pm, node:
            (machine.home / "copy").unlink(missing_ok=True)
        os.sync()

    for verb, ends in {
        "push": ("data", f"{node.name}:copy"),
        "pull": (f"{node.name}:data", "copy"),
    }.items():
        times = bench.measure(
            rounds=5,
            prepare=remove_copies,
            ours=lambda verb=verb: pm.ctl(verb, "-n", node.name, "data", "copy"),
            scp=lambda ends=ends: pm.run(*scp, *ends),
        )
        ours, theirs = (size / 1e6 / times[name] for name in ("ours", "scp"))
        what = f"{verb} of {size >> 20} MiB against scp ({ours:.0f} MB/s / {theirs:.0f} MB/s)"
        bench.figure(what, ours / theirs, "x", at_least=0.8)
