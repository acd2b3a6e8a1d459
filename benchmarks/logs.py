"""The tail of a huge log, and how fast the follower reads."""

import os
import time

from node_agent.jobs.log.follower import Follower

_MEGABYTE = 1_000_000
_LINES = {
    "training lines": "2026-01-01 12:00:00 INFO step {0}/900000 loss 0.{0} lr 3e-4 grad_norm 1.2\n",
    "a coloured progress bar": "\r\x1b[32m 24%|██▍       | {0}/900000 [00:30<1:01:35]\x1b[0m",
    "nothing but warnings": "train.py:12: UserWarning: batch {0} is slow\n",
    "one repeated line": "waiting for the lock\n",
}


def run(bench):
    _tails(bench)
    for kind, line in _LINES.items():
        _follower(bench, kind, line)


def _output(line, size):
    return "".join(map(line.format, range(size // len(line.format(10_000))))).encode()


def _tails(bench):
    text = _output(_LINES["training lines"], _MEGABYTE)
    # What lies before the huge log's text is a hole, to spare the disk.
    holes = {"small": 0, "huge": 5000 * _MEGABYTE}
    with bench.pm.client(bench.node.name) as client:
        for name, hole in holes.items():
            with open(bench.node.home / f"{name}.log", "wb") as file:
                file.seek(hole)
                file.write(text)
            client.launch(name, "true", log_path=f"{name}.log", append_log=True)
            client.follow(name, lambda _: None, lines=0)
        for source in "ring", "log":

            def tail(name, source=source):
                reply = client.logs(name, lines=50)
                assert (len(reply.lines), reply.source) == (50, source)

            times = bench.measure(rounds=201, **{n: lambda n=n: tail(n) for n in holes})
            what = f"The tail of 5 GB, against that of 1 MB, from the {source}"
            bench.ratio(what, times["huge"], times["small"], at_most=1.2)
            for name in holes:
                os.utime(bench.node.home / f"{name}.log")  # The ring is stale from here on.


def _follower(bench, kind, line):
    block = _output(line, 10 * _MEGABYTE)
    path = bench.pm.home / f"{kind}.log"
    with open(path, "wb") as file:
        file.writelines([block] * (2 if bench.quick else 10))
    follower = Follower(str(path), 0)
    began = time.perf_counter()
    while follower.poll():
        pass
    speed = path.stat().st_size / _MEGABYTE / (time.perf_counter() - began)
    follower.close()
    path.unlink()
    bench.figure(f"The follower, on {kind}", speed, "MB/s", at_least=50)
