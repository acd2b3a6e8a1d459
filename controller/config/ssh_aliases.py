"""The aliases that the user's ssh config names. ssh can resolve an alias, but not list them."""

import glob
import os
import re
import shlex
from collections.abc import Iterator

from controller.ssh import is_node_name
from node_agent.system.store import paths


def aliases() -> list[str]:
    """List the aliases in the order written, without patterns or names that no node can have."""
    path = os.environ.get("ORCA_SSH_CONFIG") or f"{paths.home()}/.ssh/config"
    return [name for name in dict.fromkeys(_hosts(path, set())) if is_node_name(name)]


def _hosts(path: str, seen: set[str]) -> Iterator[str]:
    if os.path.realpath(path) in seen or not os.path.isfile(path):
        return
    seen.add(os.path.realpath(path))
    for keyword, words in _directives(path):
        if keyword == "host":
            yield from words
            continue
        for word in words:
            pattern = os.path.join(glob.escape(f"{paths.home()}/.ssh"), os.path.expanduser(word))
            for included in sorted(glob.glob(pattern)):
                yield from _hosts(included, seen)


def _directives(path: str) -> Iterator[tuple[str, list[str]]]:
    with open(path, encoding="utf-8", errors="replace") as file:
        for line in file:
            if found := re.match(r"\s*(host|include)[\s=]+(.*)", line, re.IGNORECASE):
                try:
                    yield found[1].lower(), shlex.split(found[2], comments=True)
                except ValueError:
                    continue  # An unclosed quote, which ssh itself will report.
