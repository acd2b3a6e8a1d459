"""The store of `--code` snapshots: a record for each, and each file's content once.

A login node adds to its cluster's store, where compute nodes look, and still reads its own.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Literal

import msgspec

from node_agent.protocol.code import NO_SNAPSHOT, CodeFile, CodeSnapshot
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.system.copying.hashing import hash_file
from node_agent.system.store import cluster, disk, durable, locks
from node_agent.system.store.text import path_as_text

_LOCK_SECONDS = 100


class StoredFile(msgspec.Struct, array_like=True):
    path: bytes
    kind: Literal["file", "directory", "symlink"]
    mode: int
    size: int
    sha256: str
    target: bytes


class StoredSnapshot(durable.Record):
    """Written after all its contents. The file's time is that of its last use."""

    if_damaged = "Remove the file, and launch the job again."

    files: list[StoredFile]
    commit: str | None = None
    diff: bytes = b""


def incoming_dir() -> str:
    return f"{_directory()}/incoming"


def content_path(sha256: str) -> str:
    return cluster.stored_path(f"code/contents/{_checked_hash(sha256)}")


def has_content(sha256: str, size: int) -> bool:
    try:
        return os.stat(f"{_directory()}/contents/{_checked_hash(sha256)}").st_size == size
    except FileNotFoundError:
        return False


def add_content(received_path: str, file: CodeFile) -> None:
    """Move a file that has arrived into the store."""
    if hash_file(received_path) != file.sha256:
        raise changed_while_sent(file)
    with open(received_path, "rb") as received:
        disk.sync(received.fileno())
    durable.make_directories(f"{_directory()}/contents")
    disk.rename(received_path, f"{_directory()}/contents/{_checked_hash(file.sha256)}")


def changed_while_sent(file: CodeFile) -> OrcaError:
    return NO_SNAPSHOT(
        f"{path_as_text(file.path)} changed while it was being sent; nothing was started",
        "Repeat the command. If the file keeps changing, name it in .gitignore.",
    )


def add(snapshot: CodeSnapshot) -> None:
    """Record a snapshot whose contents are all in the store."""
    for file in snapshot.files:
        if not {b"", b".", b".."}.isdisjoint(file.path.split(b"/")):
            raise USAGE(f"{path_as_text(file.path)} would lead outside the snapshot")
    with _lock(_directory()):
        if not all(has_content(f.sha256, f.size) for f in snapshot.files if f.kind == "file"):
            raise NO_SNAPSHOT("gc removed part of the snapshot just now", "Repeat the command.")
        durable.make_directories(f"{_directory()}/contents")
        disk.sync_directory(f"{_directory()}/contents")
        files = [StoredFile(*msgspec.structs.astuple(file)) for file in snapshot.files]
        stored = StoredSnapshot(files, snapshot.commit, snapshot.diff)
        durable.write_json(f"{_directory()}/snapshots/{snapshot.id()}.json", stored)


def read(snapshot_id: str) -> StoredSnapshot:
    """Return a snapshot, and mark it as used now."""
    found = durable.read_record(_record_path(snapshot_id), StoredSnapshot)
    if found is None:
        raise NO_SNAPSHOT("gc has removed the snapshot of this job's code", "Launch it again.")
    os.utime(_record_path(snapshot_id))
    return found


def prune(before: float, in_use: Collection[str | None], *, dry_run: bool) -> list[str]:
    """Remove the snapshots last used before that time, and the contents that no other one has."""
    stores = filter(os.path.isdir, (f"{state_dir}/code" for state_dir in cluster.state_dirs()))
    return [path for store in stores for path in _prune(store, before, in_use, dry_run)]


def _prune(store: str, before: float, in_use: Collection[str | None], dry_run: bool) -> list[str]:
    with _lock(store):
        unused, needed = [], set()
        for path in _children(f"{store}/snapshots"):
            snapshot_id, extension = os.path.splitext(os.path.basename(path))
            if snapshot_id not in in_use and os.stat(path).st_mtime < before:
                unused.append(path)
            elif extension == ".json" and (kept := durable.read_record(path, StoredSnapshot)):
                needed |= {file.sha256 for file in kept.files}
        if not dry_run:
            for path in unused:
                durable.remove_file(path)
            for path in (*_children(f"{store}/contents"), *_children(f"{store}/incoming")):
                with suppress(FileNotFoundError):
                    if os.path.basename(path) not in needed and os.stat(path).st_ctime < before:
                        (durable.remove_tree if os.path.isdir(path) else durable.remove_file)(path)
    return unused


def _children(parent: str) -> Iterator[str]:
    return (f"{parent}/{child}" for child in sorted(durable.list_directory(parent)))


def _record_path(snapshot_id: str) -> str:
    return cluster.stored_path(f"code/snapshots/{_checked_hash(snapshot_id)}.json")


def _checked_hash(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32,64}", text):
        raise USAGE(f"{text[:80]!r} is not the hash of a snapshot or of a file")
    return text


def _lock(store: str) -> AbstractContextManager[None]:
    locked = cluster.locked if cluster.holds(store) else locks.locked
    return locked(f"{store}/store.lock", _LOCK_SECONDS)


def _directory() -> str:
    return f"{cluster.shared_dir()}/code"
