"""Putting an area's figures into docs/performance.md."""

import re

from benchmarks.harness import HEADER
from tests.support import outside

PATH = outside.CHECKOUT / "docs/performance.md"


def write_table(area, rows):
    """Replace the table under the area's heading. An area that has none gets one at the end."""
    text, heading = PATH.read_text(), f"## {area.capitalize()}\n\n"
    table = "".join(f"{row}\n" for row in (HEADER, *rows))
    text, found = re.subn(rf"(?im)^({heading})(?:\|.*\n)*", lambda old: old[1] + table, text)
    PATH.write_text(text if found else f"{text}\n{heading}{table}")
