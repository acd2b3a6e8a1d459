"""Putting an area's figures into docs/performance.md."""

import re

from benchmarks.harness import HEADER
from tests.support import outside

PATH = outside.CHECKOUT / "docs/performance.md"


def write_table(area, rows):
    """Replace the table under the area's heading. An area that has none gets one at the end."""
    text, heading = PATH.read_text(), f"## {area.capitalize()}\n\n"
    section = heading + "".join(f"{row}\n" for row in (HEADER, *rows))
    text, found = re.subn(rf"(?m)^{heading}(?:\|.*\n)*", lambda _: section, text)
    PATH.write_text(text if found else f"{text}\n{section}")
