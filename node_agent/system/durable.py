"""Whole-file writes and versioned records that a crash leaves either old or new."""

import os
from contextlib import suppress
from typing import ClassVar, TypeVar

import msgspec

from node_agent.protocol.errors import STATE_UNREADABLE
from node_agent.system import disk


class Record(msgspec.Struct, kw_only=True):
    """A stored format. A subclass that changes its meaning raises the default `version`."""

    version: int = 1
    # A record whose absence would mislead gives other advice.
    if_damaged: ClassVar[str] = "Repair the file, or move it away."


StoredRecord = TypeVar("StoredRecord", bound=Record)


def make_directories(path: str, mode: int = 0o700) -> None:
    """Like `os.makedirs`, which gives `mode` only to the last directory and syncs none."""
    if os.path.isdir(path):
        return
    parent = os.path.dirname(path)
    make_directories(parent, mode)
    with suppress(FileExistsError):
        disk.make_directory(path, mode)
    disk.sync_directory(parent)


def write_file(
    path: str, data: bytes, *, mode: int = 0o600, exclusive: bool = False, sync: bool = True
) -> None:
    """Put `data` at `path` atomically. With `exclusive`, raise FileExistsError if one is there.

    Without `sync` readers still never see half a file, but a power cut may lose it.
    """
    directory = os.path.dirname(path)
    make_directories(directory)
    temporary = f"{directory}/.orca-{os.urandom(6).hex()}.tmp"
    fd = disk.create(temporary, mode)
    try:
        try:
            disk.write(fd, data)
            if sync:
                disk.sync(fd)
        finally:
            os.close(fd)
        if exclusive:
            disk.link(temporary, path)
            disk.unlink(temporary)
        else:
            disk.rename(temporary, path)
    except BaseException:
        with suppress(OSError):
            disk.unlink(temporary)
        raise
    if sync:
        disk.sync_directory(directory)


def write_json(
    path: str, value: object, *, mode: int = 0o600, exclusive: bool = False, sync: bool = True
) -> None:
    text = msgspec.json.format(msgspec.json.encode(value)) + b"\n"
    write_file(path, text, mode=mode, exclusive=exclusive, sync=sync)


def read_record(path: str, kind: type[StoredRecord]) -> StoredRecord | None:
    """None if there is no such file. A file that cannot be judged is an error, never absent."""
    try:
        with open(path, "rb", buffering=0) as file:
            record = msgspec.json.decode(file.read(), type=kind)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise STATE_UNREADABLE(f"{path} cannot be read: {error}", kind.if_damaged) from error
    if record.version > _known_version(kind):
        raise STATE_UNREADABLE(f"{path} was written by a later release", "Upgrade orca-fleet.")
    return record


def _known_version(kind: type[Record]) -> int:
    with_defaults = kind.__struct_fields__[-len(kind.__struct_defaults__) :]
    version: int = kind.__struct_defaults__[with_defaults.index("version")]
    return version


def remove_file(path: str) -> bool:
    """False if it was gone already."""
    try:
        disk.unlink(path)
    except FileNotFoundError:
        return False
    return True


def remove_tree(path: str) -> None:
    """Remove a directory of our own. Symbolic links are removed, never followed."""
    for name in list_directory(path):
        child = f"{path}/{name}"
        if os.path.isdir(child) and not os.path.islink(child):
            remove_tree(child)
        else:
            remove_file(child)
    with suppress(FileNotFoundError):
        disk.remove_directory(path)


def list_directory(path: str) -> list[str]:
    """The names in a directory that may not have been made yet."""
    try:
        return os.listdir(path)
    except FileNotFoundError:
        return []
