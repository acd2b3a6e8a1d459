"""Slurm's way of writing the tasks of an array: `0-4,7,9-15:2`."""

import re
from collections.abc import Iterable


def format_tasks(tasks: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for task in sorted(tasks):
        if runs and runs[-1][1] == task - 1:
            runs[-1][1] = task
        else:
            runs.append([task, task])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def parse_tasks(text: str) -> list[int]:
    """Return the tasks in `text`, which may end in a limit such as `%2`. `N/A` has none."""
    runs = re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", text.partition("%")[0])
    return [
        task
        for first, last, step in runs
        for task in range(int(first), int(last or first) + 1, int(step or 1))
    ]
