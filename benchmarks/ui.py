"""The dashboard, with 20 nodes and 1,000 rows: how soon a key shows, and what idling costs.

`orca-ctl ui` runs on a pseudo-terminal of 160 by 50, against loopback nodes that each have one
running job and 49 queued behind it. A key's time runs from writing it to reading text that only its
effect brings. Idling counts the dashboard and its ssh processes, with a running job selected, for
one round of its slow poll.
"""

import fcntl
import os
import pty
import re
import select
import statistics
import struct
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil

from controller import Node
from controller.ui.feed import POLL_SECONDS

_TRAINING = "echo step 120/500 loss 0.25; exec sleep 3600"
_CODES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")
_ROUNDS = 5
# Each key, and what it makes appear. Together they lead back to where they began.
_KEYS = {
    "move the selection": [("j", r">\s+train"), ("G", r">\s+wait"), ("g", r">\s+train")],
    "change the view": [("4", "Only a worker has a diff"), ("1", "train on n")],
    "filter": [("/", "Filter:"), ("z", "Nothing matches"), ("\x7f", "Running"), ("\r", "x stop")],
    "open or close a dialog": [
        ("x", "Stop train"),
        ("n", "x stop"),
        ("?", "Keys"),
        ("q", "x stop"),
    ],
}


def run(bench):
    nodes, rows_each = (2, 5) if bench.quick else (20, 50)
    names = [bench.sandbox.add_node(f"n{number}").name for number in range(nodes)]
    with bench.pm.in_process(), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: _fill(name, rows_each), names))
    size = f"{nodes} nodes and {nodes * rows_each:,} rows"
    with closing(_Dashboard(bench.sandbox)) as dashboard:
        dashboard.wait_for(f"{nodes} running . {nodes * (rows_each - 1)} queued")
        dashboard.read_for(3)
        for what, keys in _KEYS.items():
            rounds = [[dashboard.press(*key) for key in keys] for _ in range(_ROUNDS)]
            slowest = max(map(statistics.median, zip(*rounds, strict=True)))
            bench.figure(f"a key to {what}, with {size}", slowest * 1000, "ms", at_most=100)
        dashboard.read_for(1)
        seconds, before = 1 if bench.quick else POLL_SECONDS, dashboard.cpu_seconds()
        dashboard.read_for(seconds)
        share = (dashboard.cpu_seconds() - before) / seconds
        bench.figure(f"idling, with {size}", share * 100, "% of a core", at_most=3)


def _fill(name, rows):
    with Node(name) as node:
        node.launch("train", _TRAINING)
        for number in range(rows - 1):
            node.launch(f"wait{number}", "true", after="train")


class _Dashboard:
    def __init__(self, sandbox):
        self._terminal, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self._process = sandbox.pm.start(
            "orca-ctl", "ui", env={"TERM": "xterm-256color"}, **streams
        )
        os.close(theirs)
        self._sandbox = sandbox

    def press(self, key, effect):
        """Return the seconds until `effect` is drawn, and then let the screen settle."""
        began = time.perf_counter()
        os.write(self._terminal, key.encode())
        self.wait_for(effect)
        took = time.perf_counter() - began
        self.read_for(0.2)
        return took

    def wait_for(self, pattern):
        deadline, drawn = time.monotonic() + 120, b""
        while not re.search(pattern, _CODES.sub(b"", drawn).decode(errors="replace")):
            assert time.monotonic() < deadline, f"{pattern!r} was not drawn: {drawn[-2000:]}"
            drawn = drawn[-100_000:] + self._read(1)

    def read_for(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._read(left)

    def cpu_seconds(self):
        """Add up every process on the PM, since ssh's masters are no children of the dashboard."""
        total = 0
        for process in self._sandbox.processes():
            with suppress(psutil.Error):
                if process.environ()["HOME"] == str(self._sandbox.pm.home):
                    total += sum(process.cpu_times()[:4])
        return total

    def close(self):
        self._process.kill()
        os.close(self._terminal)

    def _read(self, timeout):
        is_ready = select.select([self._terminal], [], [], timeout)[0]
        return os.read(self._terminal, 1 << 16) if is_ready else b""
