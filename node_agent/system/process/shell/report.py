"""A script that a shell runs last, to report its environment, umask and limits.

`env -0` would give only the first, and macOS lacks it. The script imports little and nothing of
ours, because a job or a `run` waits for it. Even `os` would add a third to its time.
"""

import marshal
import posix
import resource
import sys

MARKER = b"\0orca-environment\0"

# The variables, the umask, the niceness and the resource limits.
Report = tuple[dict[bytes, bytes], int, int, dict[str, list[int]]]


def own_limits() -> dict[str, list[int]]:
    """Return this process's soft and hard resource limits, by name."""
    names = [name for name in dir(resource) if name.startswith("RLIMIT_")]
    return {name: list(resource.getrlimit(getattr(resource, name))) for name in names}


def main(fd: int) -> None:
    variables = dict(posix.environ)
    if sys.flags.utf8_mode:  # In the C locale, Python has set this by itself.
        variables.pop(b"LC_CTYPE", None)
    report = MARKER + marshal.dumps((variables, posix.umask(0), posix.nice(0), own_limits()))
    try:
        posix.write(fd, report)
    except OSError:  # tcsh closes the descriptors that it inherits.
        posix.write(1, report)


if __name__ == "__main__":
    main(int(sys.argv[1]))
    posix._exit(0)
