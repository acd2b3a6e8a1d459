"""Reading the tasks of `spawn --tasks DIR`."""

import os
import re

from node_agent.protocol.errors import TOO_LARGE, USAGE
from node_agent.protocol.spawn_points import MAX_WORKERS_AT_ONCE
from node_agent.system import tasks

_MAX_TOTAL_MIB = 16
# Hidden files, and what editors and file managers leave beside the real ones.
_NOT_A_TASK = r"\..*|.*~|#.*#|Thumbs\.db|desktop\.ini"


def read(directory: str) -> dict[str, str]:
    """Return the task in each file, by the label that ends its worker's name, in natural order."""
    paths: dict[str, str] = {}
    found: dict[str, str] = {}
    size = 0
    for path in _files_in(os.path.expanduser(directory)):
        label = _label_of(path)
        # Labels name files too, and some disks ignore case.
        if (other := paths.setdefault(label.casefold(), path)) != path:
            raise USAGE(f"{other} and {path} would give their workers one name", "Rename one.")
        found[label] = tasks.given(None, path)
        if (size := size + len(found[label].encode())) > _MAX_TOTAL_MIB << 20:
            raise TOO_LARGE(
                f"the tasks in {directory} are larger than {_MAX_TOTAL_MIB} MiB together",
                "Split them between several spawns.",
            )
    return found


def _files_in(directory: str) -> list[str]:
    try:
        names = os.listdir(directory)
    except OSError as error:
        raise USAGE(
            f"--tasks {directory} cannot be listed: {error.strerror}",
            "Name a directory with one file for each task. For one task, use --prompt-file.",
        ) from error
    wanted = (name for name in sorted(names, key=_natural) if not re.fullmatch(_NOT_A_TASK, name))
    paths = [path for name in wanted if not os.path.isdir(path := os.path.join(directory, name))]
    if not paths:
        raise USAGE(f"{directory} has no task", "Put one file there for each task.")
    if len(paths) > MAX_WORKERS_AT_ONCE:
        raise TOO_LARGE(
            f"{directory} has {len(paths):,} tasks; the limit is {MAX_WORKERS_AT_ONCE:,}",
            "Split them between several spawns.",
        )
    if odd := [path for path in paths if not os.path.isfile(path)]:
        raise USAGE(f"{odd[0]} is not a regular file", "Move it out of that directory.")
    return paths


def _natural(name: str) -> list[str]:
    """Return a sort key that puts 2.md before 10.md."""
    return [part.zfill(255) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _label_of(path: str) -> str:
    stem = os.path.splitext(os.path.basename(path))[0]
    if label := re.sub(r"[^A-Za-z0-9_-]+", "-", stem).strip("-"):
        return label
    raise USAGE(f"no worker can be named after {path}", "Put an ASCII letter or digit in its name.")
