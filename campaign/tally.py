"""What a campaign has done and found."""

import threading
from collections import Counter

from campaign.checks import CHECKS
from campaign.faults import KINDS


class Tally:
    def __init__(self):
        self.commands = self.rounds = 0
        self.fired, self.felt, self.judged = Counter(), Counter(), Counter()
        # Each is a check, what was wrong, and the story in which it was seen.
        self.violations = []
        self._lock = threading.Lock()

    def count_command(self):
        with self._lock:
            self.commands += 1

    def count_fault(self, kind, felt):
        """`felt` means that the try which met it went unanswered."""
        with self._lock:
            self.fired[kind] += 1
            self.felt[kind] += felt

    def judge(self, check, holds, problem, story):
        with self._lock:
            self.judged[check] += 1
            if not holds:
                self.violations.append((check, problem, story))

    def unfired(self):
        return [name for name, kind in KINDS.items() if kind.weight and not self.fired[name]]

    def failures(self):
        return Counter(check for check, *_ in self.violations)

    def __str__(self):
        faults = [(kind, self.fired[kind], self.felt[kind]) for kind in KINDS]
        faults.append(("all", self.fired.total(), self.felt.total()))
        checks = [(text, self.judged[name], self.failures()[name]) for name, text in CHECKS.items()]
        rows = [("fault", "fired", "repeated"), *faults, ("", "", "")]
        rows += [("check", "judged", "failed"), *checks]
        return "\n".join(f"{name:<50}{one:>8}{other:>10}".rstrip() for name, one, other in rows)
