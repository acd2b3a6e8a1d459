"""Injects faults into nodes, a cluster and controllers. Exits 1 if a promise was broken."""

import argparse
import os
import platform
import signal
import sys
import time
from functools import partial

import pytest

from campaign import breakages, rounds
from campaign.checks import CHECKS
from campaign.tally import Tally

# A shorter campaign may miss the rare kinds by chance.
_FAULTS_FOR_EVERY_KIND = 2000
_say = partial(print, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="scripts/faults.sh", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=2000, help="end when so many have fired")
    parser.add_argument("--seconds", type=float, help="start no round after so long")
    parser.add_argument("--round", type=int, default=1, help="the first round to play")
    parser.add_argument(
        "--break",
        dest="broken",
        nargs="*",
        choices=list(CHECKS),
        metavar="CHECK",
        help=f"break a copy of the product, to see a check fail: {', '.join(CHECKS)} (default all)",
    )
    options = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the campaign needs Linux")
    # Unwinding unmounts the disks and ends the sandbox's processes.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    _say(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    if options.broken is None:
        return _campaign(options)
    noticed = [_is_noticed(check, options) for check in options.broken or CHECKS]
    return int(not all(noticed))


def _campaign(options):
    tally, began = Tally(), time.monotonic()

    def is_enough():
        is_late = options.seconds is not None and time.monotonic() - began > options.seconds
        return tally.rounds and (is_late or tally.fired.total() >= options.faults)

    disks = rounds.play(options.seed, tally, is_enough, first_round=options.round, report=_say)
    _say(
        f"\nseed {options.seed}: {tally.rounds} rounds and {tally.commands} commands "
        f"in {time.monotonic() - began:.0f} s\ndisks: {disks}\n\n{tally}"
    )
    lacks_kinds = tally.unfired() and not 0 < tally.fired.total() < _FAULTS_FOR_EVERY_KIND
    if lacks_kinds:
        _say(f"\nFAILED: these never fired: {', '.join(tally.unfired())}")
    return int(bool(tally.violations or lacks_kinds))


def _is_noticed(check, options):
    tally, breakage = Tally(), breakages.BREAKAGES[check]
    rounds.play(
        options.seed,
        tally,
        lambda: tally.failures()[check] or tally.fired.total() >= options.faults,
        breakage=breakage,
        report=lambda _line: None,
    )
    seen = [problem for failed, problem, _ in tally.violations if failed == check]
    verdict = f"failed after {tally.fired.total()} faults: {seen[0]:.200}" if seen else "MISSED IT"
    _say(f"{breakage.description}\n  `{CHECKS[check]}` {verdict}")
    return bool(seen)


try:
    sys.exit(main())
except pytest.skip.Exception as lack:  # As for a test, CI makes this a failure.
    _say(f"The campaign was skipped: {lack}")
