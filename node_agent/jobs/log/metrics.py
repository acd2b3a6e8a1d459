"""Finding the last number that a log gives under a name, such as `val_loss: 0.31`."""

import os
import re

from node_agent.jobs.log.reading import STARTED
from node_agent.system.store.regular import open_regular

MAX_SEARCHED_BYTES = 16 << 20

_FIRST_WINDOW_BYTES = 64 << 10
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_NUMBER = (
    r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+(?![\d,])(?:\.\d+)?|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
    r"(?![\d:]\d|[\d.]\d|\d)|(?i:nan|inf(?:inity)?)\b)"
)
# `=`, `:`, a table's rule, an arrow or a word may stand between the name and the number.
_SEPARATOR = r"""\\?["']?(?:[ \t]*(?:[=:|│]|[-=]>)[ \t]*|[ \t]+(?:(?:is|of)[ \t]+)?)"""
# As in `tensor(0.31)`, `np.float32(0.31)` and `"0.31"`.
_WRAPPER = r"""(?:[A-Za-z][\w.]{0,20}\(\[?|\\?["'])?"""


def last_number(log_path: str, name: str, max_bytes: int = MAX_SEARCHED_BYTES) -> str | None:
    """Return the number as it was printed, or None if the last `max_bytes` of the log have none.

    The output of earlier jobs that share the log does not count.
    """
    # Starting with the name lets the search skip ahead. `loss` must not match `val_loss`.
    literal = re.escape(name)
    pattern = re.compile(
        rf"{literal}(?<![\w/.@]{literal})(?<!\w-{literal}){_SEPARATOR}{_WRAPPER}({_NUMBER})"
    )
    with open(open_regular(log_path), "rb", buffering=0) as log:
        size, window = os.fstat(log.fileno()).st_size, _FIRST_WINDOW_BYTES
        while True:
            start = max(size - min(window, max_bytes), 0)
            text = os.pread(log.fileno(), size - start, start).decode(errors="replace")
            if start:
                text = re.sub(r"^[^\r\n]*", "", text)  # The first line has lost its start.
            _, job_start, own = _COLOUR.sub("", text).rpartition(STARTED)
            # The rest of that line is the supervisor's.
            if numbers := pattern.findall(own.partition("\n")[2] if job_start else own):
                return str(numbers[-1]).rstrip(".")
            if job_start or not start or window >= max_bytes:
                return None
            window *= 16
