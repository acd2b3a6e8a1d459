"""What ls and grep share: globs, cursors, and the list of what they could not look at."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from urllib.parse import quote, unquote_to_bytes

from node_agent.protocol.errors import TOO_LARGE, USAGE
from node_agent.protocol.files import Skipped
from node_agent.system.store.text import path_as_text

MAX_REPLY_CHARACTERS = 1 << 20
_MAX_NAMED = 20
_MAX_GLOB_CHOICES = 100


def glob_matcher(glob: str | None) -> Callable[[str], bool]:
    """Return a test of whether a relative path matches `glob`.

    A glob with a slash matches the whole path. One without matches the name, at any depth.
    """
    if not glob:
        return lambda path: True
    choices = list(islice(_expand_braces(glob), _MAX_GLOB_CHOICES + 1))
    if len(choices) > _MAX_GLOB_CHOICES:
        raise TOO_LARGE(f"the glob's braces give more than {_MAX_GLOB_CHOICES} choices")
    # To fnmatch `*` crosses directories already, but `**/` must also match no directory at all.
    choices += [choice.replace("**/", "") for choice in choices]
    pattern = re.compile("|".join(fnmatch.translate(c.removeprefix("./")) for c in choices))
    if "/" in glob:
        return lambda path: bool(pattern.match(path))
    return lambda path: bool(pattern.match(os.path.basename(path)))


def _expand_braces(glob: str) -> Iterator[str]:
    if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        yield glob
        return
    for choice in braces[1].split(","):
        yield from _expand_braces(glob[: braces.start()] + choice + glob[braces.end() :])


def make_cursor(path: str, line: int = 0) -> str:
    return f"{line}:{quote(os.fsencode(path))}"


def parse_cursor(cursor: str | None) -> tuple[str, int]:
    if not cursor:
        return "", 0
    if not (parts := re.fullmatch(r"([0-9]{1,18}):(.*)", cursor)):
        raise USAGE(f"{cursor[:80]!r} is not a cursor", "Pass the `next_cursor` of the last reply.")
    return os.fsdecode(unquote_to_bytes(parts[2])), int(parts[1])


class Skips:
    """The paths that could not be read. All are counted, and the first few are named."""

    def __init__(self) -> None:
        self.named: list[Skipped] = []
        self.count = 0

    def add(self, path: str, reason: str) -> None:
        self.count += 1
        if len(self.named) < _MAX_NAMED:
            self.named.append(Skipped(path_as_text(path), reason))
