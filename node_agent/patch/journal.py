"""The store of backups. Each is a directory with a journal and the old bytes, named by their hash.

A directory without our journal is another tool's, and is never touched. So that one of ours is
never seen without it, it is filled, and emptied, under a scratch name.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from msgspec import Struct

from node_agent.patch.attributes import Attributes
from node_agent.patch.stored_results import StoredResult
from node_agent.protocol.digests import sha256
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.patch import IN_PROGRESS
from node_agent.system.store import disk, durable, host, locks, paths

SCRATCH_PREFIX = ".orca-scratch-"
FORCED_PREFIX = "forced-"
_JOURNAL = "orca-journal.json"
_WAIT_SECONDS = 300

StoredState = Literal["prepared", "committed", "restored", "rolled_back"]


class FileChange(Struct):
    """One file's hashes, None standing for no file. A move is two changes."""

    path: str
    before: str | None
    after: str | None
    attributes: Attributes | None = None


class Summary(durable.Record, kw_only=True):
    """The part of a journal that is cheap to read for every backup."""

    if_damaged = (
        "Repair the file. Failing that, check the patched files by hand (the old ones lie beside "
        "it); only then delete it."
    )

    patch_id: str
    state: StoredState
    patch_sha256: str
    workdir: str
    host: str
    # The workdir is on the same file system as this journal, so whoever sees one sees both.
    tree_is_shared: bool
    updated_at_epoch: float
    file_count: int
    backup_bytes: int

    def is_reachable(self) -> bool:
        """Return whether `workdir` is the same tree on this host. Many hosts may share a home."""
        return self.tree_is_shared or self.host == host.identity()


class Journal(Summary, kw_only=True):
    changes: list[FileChange]
    new_directories: list[str]
    files: list[StoredResult]
    warnings: list[str]

    def path_of(self, name: str) -> str:
        return os.path.join(self.workdir, name)

    def temporary_for(self, index: int) -> str:
        """Return where change `index` is staged. The name is fixed, so recovery can find it."""
        directory = os.path.dirname(self.path_of(self.changes[index].path))
        return os.path.join(directory, f".orca-{sha256(self.patch_id.encode())[:16]}-{index}.tmp")


def backups_dir() -> str:
    return f"{paths.state_dir()}/backups"


def backup_dir(patch_id: str) -> str:
    return f"{backups_dir()}/{patch_id}"


def scratch_dir(patch_id: str) -> str:
    return f"{backups_dir()}/{SCRATCH_PREFIX}{patch_id}"


def _patches_dir() -> str:
    return f"{paths.state_dir()}/patches"


def _pruned_dir() -> str:
    return f"{_patches_dir()}/pruned"


@contextmanager
def locked(patch_id: str, timeout: float = _WAIT_SECONDS) -> Iterator[None]:
    """Lock a patch id. Hold this for any work under that id, and take it before the workdir's."""
    # Ids share 256 locks, because a lock file can never be removed safely.
    name = sha256(patch_id.lower().encode())[:2]
    with ExitStack() as held:
        try:
            held.enter_context(locks.locked(f"{_patches_dir()}/locks/{name}.lock", timeout))
        except OrcaError as error:
            # Not a refusal: the holder may be changing the tree.
            raise IN_PROGRESS(error.message, f"Ask later: orca-ctl patches {patch_id}") from error
        yield


def has_backup(patch_id: str) -> bool:
    return os.path.exists(f"{backup_dir(patch_id)}/{_JOURNAL}")


def forced_dirs(patch_id: str) -> list[str]:
    """List the directories where undoing this patch saved what it overwrote, oldest first."""
    names = sorted(durable.list_directory(backup_dir(patch_id)))
    return [f"{backup_dir(patch_id)}/{name}" for name in names if name.startswith(FORCED_PREFIX)]


def load(patch_id: str) -> Journal | None:
    """Read the journal of a patch id. It is kept even after the backup has been pruned."""
    if has_backup(patch_id):
        return durable.read_record(f"{backup_dir(patch_id)}/{_JOURNAL}", Journal)
    return durable.read_record(f"{_pruned_dir()}/{patch_id}.json", Journal)


def list_backups() -> tuple[list[Summary], list[str]]:
    """Return our backups, newest first, and a warning for each that cannot be read."""
    root = backups_dir()
    names = [name for name in durable.list_directory(root) if not name.startswith(".")]
    return _summaries([f"{root}/{name}/{_JOURNAL}" for name in names])


def list_pruned() -> list[Summary]:
    root = _pruned_dir()
    names = [name for name in durable.list_directory(root) if name.endswith(".json")]
    return _summaries([f"{root}/{name}" for name in names])[0]


def _summaries(journals: list[str]) -> tuple[list[Summary], list[str]]:
    summaries, warnings = [], []
    for path in filter(os.path.exists, journals):
        try:
            if summary := durable.read_record(path, Summary):
                summaries.append(summary)
        except OrcaError as error:
            warnings.append(error.message)
    return sorted(summaries, key=lambda summary: -summary.updated_at_epoch), warnings


def prepare(journal: Journal, originals: dict[str, bytes]) -> None:
    """Make the backup and its journal durable. `originals` maps hashes to bytes."""
    final = backup_dir(journal.patch_id)
    # A retry keeps its directory, which may hold forced-* copies.
    directory = final if has_backup(journal.patch_id) else scratch_dir(journal.patch_id)
    if directory != final:
        durable.remove_tree(directory)
        durable.make_directories(backups_dir())
        disk.make_directory(directory)
    for digest, data in originals.items():
        durable.remove_file(f"{directory}/{digest}")
        _write_synced(f"{directory}/{digest}", data)
    if directory == final:
        disk.sync_directory(directory)
    durable.write_json(f"{directory}/{_JOURNAL}", journal)
    if directory != final:
        disk.rename(directory, final)
    disk.sync_directory(backups_dir())


def _write_synced(path: str, data: bytes) -> None:
    fd = disk.create(path)
    try:
        disk.write(fd, data)
        disk.sync(fd)
    finally:
        os.close(fd)


def mark(journal: Journal, state: StoredState) -> None:
    journal.state, journal.updated_at_epoch = state, time.time()
    durable.write_json(f"{backup_dir(journal.patch_id)}/{_JOURNAL}", journal)


def make_durable(journal: Journal) -> None:
    """Sync a journal's directories, in case its writer was killed between rename and sync."""
    if has_backup(journal.patch_id):
        disk.sync_directory(backup_dir(journal.patch_id))
        disk.sync_directory(backups_dir())


def discard_backup(journal: Journal) -> None:
    """Remove a backup, keeping only enough of its journal to recognise the id later."""
    patch_id = journal.patch_id
    journal.changes, journal.new_directories = [], []
    durable.write_json(f"{_pruned_dir()}/{patch_id}.json", journal)
    durable.remove_tree(scratch_dir(patch_id))
    disk.rename(backup_dir(patch_id), scratch_dir(patch_id))
    disk.sync_directory(backups_dir())
    durable.remove_tree(scratch_dir(patch_id))
