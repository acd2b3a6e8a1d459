"""Names that differ only in case, which are one file on the disks of most Macs."""

import os


def is_ignored_in(git_dir: str) -> bool:
    """Return whether a git directory's disk ignores case, so that two branches may share a file."""
    return os.path.lexists(f"{git_dir}/head")


def other_spelling(path: str) -> str | None:
    """Return the name under which `path` is stored, if that is in another case."""
    directory, name = os.path.split(path)
    # On a disk that tells cases apart, this spares us listing the directory.
    if not (os.path.lexists(f"{directory}/{name.swapcase()}") and os.path.lexists(path)):
        return None
    stored = os.listdir(directory)
    if name in stored:
        return None
    return next((other for other in stored if other.casefold() == name.casefold()), None)
