"""Finding the numbers that a log gives under a name, such as `val_loss: 0.31`."""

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
    numbers = _search(log_path, name, _FIRST_WINDOW_BYTES, max_bytes)
    return numbers[-1] if numbers else None


def all_numbers(log_path: str, name: str) -> list[str]:
    """Like `last_number`, but return every number, oldest first."""
    return _search(log_path, name, MAX_SEARCHED_BYTES, MAX_SEARCHED_BYTES)


def sample(numbers: list[str], most: int) -> list[tuple[int, float]]:
    """Return up to `most` evenly spaced values, ending with the last, each after its count."""
    last, steps = len(numbers) - 1, min(most, len(numbers))
    places = (last - last * step // max(steps - 1, 1) for step in reversed(range(steps)))
    return [(at + 1, value_of(numbers[at])) for at in places]


def value_of(number: str) -> float:
    return float(number.replace(",", ""))


def _search(log_path: str, name: str, window: int, max_bytes: int) -> list[str]:
    """Return the numbers in the log's last `window` bytes, and widen that until it has some."""
    # Starting with the name lets the search skip ahead. `loss` must not match `val_loss`.
    literal = re.escape(name)
    pattern = re.compile(
        rf"{literal}(?<![\w/.@]{literal})(?<!\w-{literal}){_SEPARATOR}{_WRAPPER}({_NUMBER})"
    )
    with open(open_regular(log_path), "rb", buffering=0) as log:
        size = os.fstat(log.fileno()).st_size
        while True:
            start = max(size - min(window, max_bytes), 0)
            text = os.pread(log.fileno(), size - start, start).decode(errors="replace")
            if start:
                text = re.sub(r"^[^\r\n]*", "", text)  # The first line has lost its start.
            _, job_start, own = _COLOUR.sub("", text).rpartition(STARTED)
            # The rest of that line is the supervisor's.
            if numbers := pattern.findall(own.partition("\n")[2] if job_start else own):
                return [number.rstrip(".") for number in numbers]
            if job_start or not start or window >= max_bytes:
                return []
            window *= 16
