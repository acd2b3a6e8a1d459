"""Runs every benchmark, or the named ones, and prints a Markdown table for each.

Exits 1 if a target is missed, or if a benchmark breaks.
"""

import argparse
import os
import pkgutil
import platform
import sys
import tempfile
import time
import traceback
from importlib import import_module

import benchmarks
from benchmarks import installed, page
from benchmarks.harness import HEADER, Bench
from tests.support.sandbox import Sandbox


def main() -> int:
    known = _areas()
    parser = argparse.ArgumentParser(prog="scripts/bench.sh", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(known))
    use = parser.add_mutually_exclusive_group()
    use.add_argument("--quick", action="store_true", help="a small trial, with no verdict")
    use.add_argument("--write", action="store_true", help="put the tables in docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(known):
        parser.error(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(known)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    missed, broken = [], []
    with tempfile.TemporaryDirectory() as directory:
        program = installed.orca_ctl(directory)
        for area in arguments.areas or known:
            try:
                bench = _run(area, known[area], program, arguments.quick)
            except Exception:  # The other areas are still worth their minutes.
                traceback.print_exc()
                broken.append(area)
                continue
            missed += bench.missed
            if arguments.write:
                page.write_table(area, bench.rows)
    if arguments.quick:
        missed = []
    for title, names in (("Missed", missed), ("Broken", broken)):
        if names:
            print(f"\n{title}:", *names, sep="\n- ")
    return int(bool(missed or broken))


def _areas():
    """Each module's `run`, by the module's name. Those that have none are helpers."""
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    modules = {name: import_module(f"benchmarks.{name}") for name in names if name[0] != "_"}
    return {name: module.run for name, module in modules.items() if hasattr(module, "run")}


def _run(area, run, program, quick):
    began = time.monotonic()
    print(f"\n## {area}\n\n{HEADER}", flush=True)
    with Sandbox() as sandbox:
        sandbox.pm.add_program("orca-ctl", program)
        bench = Bench(sandbox, quick)
        run(bench)
    print(f"\n{area} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return bench


sys.exit(main())
