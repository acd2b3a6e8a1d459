"""Runs every benchmark, or the named ones. Exits 1 if a target is missed."""

import argparse
import os
import pkgutil
import platform
import sys
from importlib import import_module

import benchmarks
from benchmarks.harness import Bench
from tests.support.sandbox import Sandbox


def main() -> int:
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    known = [
        name
        for name in modules
        if name not in ("harness", "peers", "spoolers") and not name.startswith("_")
    ]
    parser = argparse.ArgumentParser(prog="scripts/bench.sh", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(known))
    parser.add_argument("--quick", action="store_true", help="a small trial, with no verdict")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(known):
        parser.error(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(known)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    missed = []
    for area in arguments.areas or known:
        print(area, flush=True)
        with Sandbox() as sandbox:
            bench = Bench(sandbox, arguments.quick)
            import_module(f"benchmarks.{area}").run(bench)
        missed += bench.missed
    return int(bool(missed) and not arguments.quick)


sys.exit(main())
