"""The little that tests take from the machine they run on."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# As it was before any test replaced os.environ. Only pip and npm are given it.
ENVIRON = dict(os.environ)
CACHE = Path(ENVIRON.get("ORCA_TEST_CACHE") or CHECKOUT / "build/test-cache")
PYTHON = os.path.realpath(sys.executable)


def program(name):
    """Where a program is. Its absence skips the test, except in CI, where it fails it."""
    found = shutil.which(name, path=f"{ENVIRON['PATH']}:/usr/sbin")
    return found or give_up(f"{name} is not installed")


def give_up(reason):
    import pytest

    (pytest.fail if ENVIRON.get("CI") else pytest.skip)(reason)


@contextmanager
def environment(variables):
    """Make `variables` the whole environment of this process for a while."""
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
