"""Names that differ only in case, which are one file on the disks of most Macs."""

import os


def other_spelling(root: str, relative: str) -> str | None:
    """Find a part of `relative` that is on disk only in another case, and return that name.

    On a disk that tells cases apart the answer is always None, at one lookup for each part.
    """
    directory = root
    for name in relative.split("/"):
        if _is_found_in_both_cases(directory, name):
            stored = os.listdir(directory)
            if name not in stored:
                return next((n for n in stored if n.casefold() == name.casefold()), None)
        directory = os.path.join(directory, name)
    return None


def _is_found_in_both_cases(directory: str, name: str) -> bool:
    swapped = name.swapcase()
    return swapped != name and all(os.path.lexists(f"{directory}/{n}") for n in (swapped, name))
