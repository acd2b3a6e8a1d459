"""What a benchmark is given. Each other module here has a `run(bench)`:

    def run(bench):
        node = bench.node
        node.write("notes.txt", "hello")
        times = bench.measure(
            ours=lambda: bench.pm.ctl("read", "-n", node.name, "notes.txt"),
            ssh=lambda: bench.pm.run(*bench.ssh(), "cat notes.txt"),
        )
        bench.ratio("read against ssh cat", times["ours"], times["ssh"], at_most=5)

Times are in seconds. Ratios of interleaved runs survive a noisy machine; bare times do not.
"""

import statistics
import time
from functools import cached_property

from tests.support.sandbox import Sandbox

# Ten times the work may cost this many times as much. Caches make large inputs dearer by the byte.
LINEAR = 12


class Bench:
    """`quick` asks for a small trial, to see that a benchmark works: its figures mean nothing."""

    def __init__(self, sandbox: Sandbox, quick: bool) -> None:
        self.sandbox = sandbox
        self.pm = sandbox.pm
        self.quick = quick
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
        detail = f"{ours * 1000:,.2f} ms / {theirs * 1000:,.2f} ms"
        self.figure(f"{what} ({detail})", ours / theirs, "x", at_most=at_most)

    def figure(self, what, value, unit="", *, at_most=None, at_least=None):
        """Report any number, and whether it meets its target if it has one."""
        verdict = ""
        if at_most is not None or at_least is not None:
            is_met = value <= at_most if at_least is None else value >= at_least
            target = f"<= {at_most:g}" if at_least is None else f">= {at_least:g}"
            verdict = f"target {target}: {'met' if is_met else 'MISSED'}"
            self.missed += [] if is_met else [what]
        print(f"  {what:<72} {value:>10,.2f} {unit:<6} {verdict}".rstrip(), flush=True)
