"""Whole-file writes and versioned records that a crash leaves either old or new."""

import os
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

import msgspec

from node_agent.protocol.errors import STATE_UNREADABLE, OrcaError
from node_agent.system.store import disk


class Record(msgspec.Struct, kw_only=True):
    """A stored format. A subclass that changes its meaning raises the default `version`."""

    version: int = 1
    # A record whose absence would mislead gives other advice.
    if_damaged: ClassVar[str] = "Repair the file, or move it away."
    # We can do without a cache, so finding a later version of one skips the write and is no error.
    is_cache: ClassVar[bool] = False


class LaterVersionError(OrcaError):
    """A file was written by a later release. It is not damaged, and must be left as it is."""


class _Versioned(msgspec.Struct):
    """The one field that every release of every format agrees on."""

    version: int = 1


StoredRecord = TypeVar("StoredRecord", bound=Record)


def make_directories(path: str, mode: int = 0o700) -> None:
    """Make a directory and its parents, each with `mode`, and fsync them.

    `os.makedirs` would give `mode` only to the last directory, and sync none.
    """
    if os.path.isdir(path):
        return
    parent = os.path.dirname(path)
    make_directories(parent, mode)
    with suppress(FileExistsError):
        disk.make_directory(path, mode)
    disk.sync_directory(parent)


def write_file(
    path: str,
    data: bytes,
    *,
    mode: int = 0o600,
    exclusive: bool = False,
    sync: bool = True,
    make_parents: bool = True,
) -> None:
    """Put `data` at `path` atomically. With `exclusive`, raise FileExistsError if one is there.

    Without `sync` readers still never see half a file, but a power cut may lose it.
    """
    directory = os.path.dirname(path)
    if make_parents:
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
    except BaseException as error:
        with suppress(OSError):
            disk.unlink(temporary)
        if isinstance(error, OSError):
            error.filename = path  # A failed write names no file, and a rename the temporary one.
        raise
    if sync:
        disk.sync_directory(directory)


def write_json(
    path: str,
    value: object,
    *,
    mode: int = 0o600,
    exclusive: bool = False,
    sync: bool = True,
    make_parents: bool = True,
) -> None:
    """Write `value` as JSON, like `write_file`.

    Other releases may share a `Record`'s file. So a later version is never replaced, and keys
    that this release does not know are kept.
    """
    document = value
    if isinstance(value, Record) and not exclusive:
        try:
            document = _with_unknown_keys(value, _read_to_replace(path, type(value)))
        except LaterVersionError:
            if value.is_cache:
                return
            raise
    text = msgspec.json.encode(document)
    # A person may have to repair any other file, but a cache is rewritten often and can be large.
    if not (isinstance(value, Record) and value.is_cache):
        text = msgspec.json.format(text)
    write_file(
        path, text + b"\n", mode=mode, exclusive=exclusive, sync=sync, make_parents=make_parents
    )


def read_record(path: str, kind: type[StoredRecord]) -> StoredRecord | None:
    """Read a record, or return None if there is no such file.

    A file that cannot be read is STATE_UNREADABLE, and is never taken for absent.
    """
    try:
        return msgspec.json.decode(_read_known_version(path, kind), type=kind)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise STATE_UNREADABLE(f"{path} cannot be read: {error}", kind.if_damaged) from error


def read_if_intact(path: str, kind: type[StoredRecord]) -> StoredRecord | None:
    """Read a record that we can do without. Return None if it is missing, damaged or too new."""
    try:
        return read_record(path, kind)
    except OrcaError:
        return None


def refuse_later_version(path: str, kind: type[Record]) -> None:
    """Raise LaterVersionError if a later release wrote `path`. A missing or damaged file passes."""
    with suppress(OSError, ValueError):
        _read_known_version(path, kind)


def _read_known_version(path: str, kind: type[Record]) -> bytes:
    """Read a record's bytes, and raise LaterVersionError if its version is too new.

    The version is read first, because any other field may have changed its type since.
    """
    with open(path, "rb", buffering=0) as file:
        text = file.read()
    if msgspec.json.decode(text, type=_Versioned).version > _known_version(kind):
        raise LaterVersionError(
            STATE_UNREADABLE.name,
            STATE_UNREADABLE.exit_code,
            f"{path} was written by a later release",
            "Upgrade orca-fleet.",
        )
    return text


def _read_to_replace(path: str, kind: type[Record]) -> bytes:
    with suppress(OSError, ValueError):  # A missing or damaged file has nothing to keep.
        return _read_known_version(path, kind)
    return b"{}"


def _with_unknown_keys(value: msgspec.Struct, stored: bytes | msgspec.Raw) -> Any:
    """Add to a struct, and to the structs in its fields, the keys that only `stored` has."""
    try:
        stored_fields = msgspec.json.decode(stored, type=dict[str, msgspec.Raw])
        unknown = {
            name: msgspec.json.decode(raw)
            for name, raw in stored_fields.items()
            if name not in value.__struct_fields__
        }
    except ValueError:  # It is damaged, or is not an object.
        return value
    children = {
        name: _with_unknown_keys(child, stored_fields[name])
        for name in stored_fields.keys() - unknown
        if isinstance(child := getattr(value, name), msgspec.Struct)
    }
    if not (unknown or children):
        return value
    merged = msgspec.to_builtins(value)
    merged |= {name: child for name, child in children.items() if name in merged}
    return merged | {name: kept for name, kept in unknown.items() if name not in merged}


def _known_version(kind: type[Record]) -> int:
    with_defaults = kind.__struct_fields__[-len(kind.__struct_defaults__) :]
    version: int = kind.__struct_defaults__[with_defaults.index("version")]
    return version


def remove_file(path: str) -> bool:
    """Remove a file. Return False if it was gone already."""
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
    """List a directory. One that has not been made yet is empty."""
    try:
        return os.listdir(path)
    except FileNotFoundError:
        return []
