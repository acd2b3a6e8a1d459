"""Limits on paths and numbers that hold for every request, whatever its own fields allow."""

import math

from msgspec import Struct

from node_agent.protocol.errors import TOO_LARGE, USAGE

MAX_PATH_BYTES = 4096
# The largest integer that every JSON reader keeps exactly.
MAX_NUMBER = 2**53 - 1
# About 30 years. The system's timers overflow not far above this.
MAX_SECONDS = 10**9

# How the names of fields that hold a path end. A provider's name is part of a path.
_PATH_FIELDS = ("path", "workdir", "provider")


def check_limits(request: Struct) -> None:
    """Refuse a request that holds a path or a number past the limits, without echoing it."""
    for name in request.__struct_fields__:
        value = getattr(request, name)
        if value is None:
            continue
        if isinstance(value, Struct):
            check_limits(value)
        elif isinstance(value, str) and name.endswith(_PATH_FIELDS):
            check_path(name, value)
        elif isinstance(value, dict) and name.endswith("sha256"):
            for path in value:
                check_path(f"a path in {name}", path)
        elif isinstance(value, (int, float)):
            _check_number(name, value)


def check_path(name: str, path: str) -> None:
    size = len(path.encode(errors="replace"))
    if size > MAX_PATH_BYTES:
        raise TOO_LARGE(
            f"{name} {path[:40]!r}… has {size:,} bytes; the limit is {MAX_PATH_BYTES:,}"
        )


def _check_number(name: str, number: float) -> None:
    if isinstance(number, float) and math.isnan(number):
        raise USAGE(f"{name} is not a number")
    limit = MAX_SECONDS if name.endswith("seconds") else MAX_NUMBER
    if abs(number) > limit and number != math.inf:  # Infinity means "for as long as it takes".
        raise TOO_LARGE(f"{name} is out of range; the limit is {limit:,}")
