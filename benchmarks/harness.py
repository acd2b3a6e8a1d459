"""What a benchmark is given. Each area is a module here with a `run(bench)`:

    def run(bench):
        node = bench.node
        node.write("notes.txt", "hello")
        times = bench.measure(
            ours=lambda: bench.pm.ctl("read", "-n", node.name, "notes.txt"),
            ssh=lambda: bench.pm.run(*bench.ssh(), "cat notes.txt"),
        )
        bench.ratio("`read`, against `ssh cat`", times["ours"], times["ssh"], at_most=5)

Times are in seconds. Ratios of interleaved runs survive a noisy machine; bare times do not.
"""

import statistics
import time
from functools import cached_property

from tests.support.sandbox import Sandbox

# Ten times the work may cost this many times as much. Caches make large inputs dearer by the byte.
LINEAR = 12
HEADER = "| Work | Ours | Against | Figure | Target |\n|---|---|---|---|---|"


class Bench:
    """`quick` asks for a small trial, to see that a benchmark works: its figures mean nothing."""

    def __init__(self, sandbox: Sandbox, quick: bool) -> None:
        self.sandbox = sandbox
        self.pm = sandbox.pm
        self.quick = quick
        self.rows = []
        self.missed = []

    @cached_property
    def node(self):
        """A node behind a loopback sshd. For others, see `sandbox.add_node`."""
        return self.sandbox.add_node()

    def ssh(self, node=None):
        """Plain ssh to a node, through a ControlMaster of its own, as a rival would use it."""
        sharing = ["ControlMaster=auto", "ControlPersist=600"]
        sharing.append(f"ControlPath={self.pm.directory}/tmp/plain-%n")
        options = [f"-o{option}" for option in sharing]
        return ["ssh", "-F", str(self.pm.ssh_config), *options, (node or self.node).name]

    def measure(self, *, rounds=21, warm_up=1, prepare=None, **contenders):
        """Each contender's median time, run in turns. `prepare()` precedes every run, untimed."""
        samples = {name: [] for name in contenders}
        for _ in range(warm_up + (min(rounds, 3) if self.quick else rounds)):
            for name, contender in contenders.items():
                if prepare:
                    prepare()
                began = time.perf_counter()
                contender()
                samples[name].append(time.perf_counter() - began)
        return {name: statistics.median(times[warm_up:]) for name, times in samples.items()}

    def ratio(self, what, ours, theirs, *, at_most=None):
        """Report one time as a multiple of another."""
        sides = (_as_time(ours), _as_time(theirs))
        self.figure(what, ours / theirs, at_most=at_most, sides=sides)

    def speed_ratio(self, what, size, ours, theirs, *, at_least=None):
        """Report one speed as a multiple of another, given the times that `size` bytes took."""
        sides = [f"{size / 1e6 / seconds:,.0f} MB/s" for seconds in (ours, theirs)]
        self.figure(what, theirs / ours, at_least=at_least, sides=sides)

    def memory_ratio(self, what, ours, theirs, *, at_most=None):
        """Report one count of bytes as a multiple of another."""
        sides = [f"{size / 1e6:,.1f} MB" for size in (ours, theirs)]
        self.figure(what, ours / theirs, at_most=at_most, sides=sides)

    def figure(self, what, value, unit="", *, at_most=None, at_least=None, sides=("", "")):
        """Print any number as a row of a Markdown table, in bold if it misses its target."""
        shown = f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
        shown += f" {unit}" if unit not in ("", "x") else ""
        target, is_met = "", True
        if at_most is not None:
            target, is_met = f"≤ {at_most:g}", value <= at_most
        elif at_least is not None:
            target, is_met = f"≥ {at_least:g}", value >= at_least
        if not is_met:
            self.missed.append(f"{what}: {shown}, for a target of {target}")
        cells = (what, *sides, shown if is_met else f"**{shown}**", target)
        self.rows.append("|" + "".join(f" {cell} |" if cell else " |" for cell in cells))
        print(self.rows[-1], flush=True)


def _as_time(seconds):
    if seconds >= 2:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1000:,.{0 if seconds >= 0.01 else 2}f} ms"
