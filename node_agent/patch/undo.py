"""Restoring a tree to the state that its journal recorded. Every step can safely be repeated."""

import errno
import os
import time
from collections.abc import Callable, Collection
from functools import partial

from node_agent.patch import journal as store
from node_agent.patch import stored_results
from node_agent.patch.content import Content
from node_agent.patch.journal import FileChange, Journal
from node_agent.patch.workdir import FileSnapshot, read_snapshot, require_real_parent
from node_agent.patch.writes import FileChangedError, Write, sync_file, sync_parents
from node_agent.protocol.digests import sha256
from node_agent.protocol.errors import OrcaError, from_os_error
from node_agent.protocol.patch import PARTIAL, FileResult, FileState, Problem
from node_agent.system.store import disk, durable

_NOT_OURS_TO_REMOVE = (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR)


class Undo:
    """One attempt to undo a patch. It continues after a failure, to restore as much as it can."""

    def __init__(self, journal: Journal, *, force: bool) -> None:
        self.saved: list[str] = []
        self.failures: list[str] = []
        self._journal = journal
        self._force = force
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        name = f"{store.FORCED_PREFIX}{stamp}-{os.urandom(3).hex()}"
        self._forced_dir = f"{store.backup_dir(journal.patch_id)}/{name}"

    def run(self, untouched: Collection[str] = (), torn: Collection[str] = ()) -> None:
        """Restore the files.

        Only the process that applied the patch can say which paths it left `untouched`, or half
        written (`torn`).
        """
        journal = self._journal
        paths = [journal.path_of(change.path) for change in journal.changes]
        directories = [journal.path_of(name) for name in journal.new_directories]
        for index in range(len(paths)):
            self._attempt(partial(_remove_temporary, journal.temporary_for(index)))
        for index, path in reversed(list(enumerate(paths))):
            if path not in untouched:
                self._attempt(partial(self._restore, index, path, path in torn))
        for directory in reversed(directories):
            self._attempt(partial(_remove_if_empty, directory))
        self._attempt(partial(sync_parents, paths + directories))

    def problem(self, cause: str = "") -> Problem:
        more = f" (the first of {len(self.failures)} failures)" * (len(self.failures) > 1)
        return Problem(
            PARTIAL.name,
            f"{cause}putting the files back failed: {self.failures[0]}{more}",
            f"Fix the cause, then run `orca-ctl rollback {self._journal.patch_id}`.",
        )

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except (OSError, OrcaError) as error:
            self.failures.append(describe(error))

    def _restore(self, index: int, path: str, is_torn: bool) -> None:
        change = self._journal.changes[index]
        current = read_snapshot(path)
        state = state_of(change, current)
        if state == "old":
            if current:
                sync_file(path)  # An earlier attempt may have been killed before it synced.
            return
        original = read_original(self._journal, change)
        if state == "other" and not is_torn:
            if not self._force:
                raise FileChangedError(path)
            if current:
                self._save(change.path, current)
        if original is not None:
            durable.make_directories(os.path.dirname(path), 0o777)
        content = None if original is None else Content(original)
        write = Write(path, current, content, current.attributes if current else change.attributes)
        write.stage(self._journal.temporary_for(index))
        write.perform()

    def _save(self, name: str, current: FileSnapshot) -> None:
        copy = f"{self._forced_dir}/{name}"
        durable.write_file(copy, current.data)
        self.saved.append(copy)


def recovery_hint(patch_id: str) -> str:
    return f"Run `orca-ctl rollback {patch_id}`, or repeat that patch with `--patch-id {patch_id}`."


def describe(error: OSError | OrcaError) -> str:
    return (from_os_error(error) if isinstance(error, OSError) else error).message


def read_original(journal: Journal, change: FileChange) -> bytes | None:
    if change.before is None:
        return None
    path = f"{store.backup_dir(journal.patch_id)}/{change.before}"
    with open(path, "rb") as file:
        data = file.read()
    if sha256(data) != change.before:
        raise OSError(errno.EIO, "the backup is damaged", path)
    return data


def state_of(change: FileChange, current: FileSnapshot | None) -> FileState:
    digest = current.sha256 if current else None
    return "old" if digest == change.before else "new" if digest == change.after else "other"


def files_with_states(journal: Journal) -> list[FileResult]:
    """Return each file's result with what it holds now. A move that is half done is `other`."""
    states = {change.path: look(journal, change) for change in journal.changes}
    files = stored_results.to_reply(journal.files)
    for file in files:
        source = states.get(file.path, "old")
        file.state = source if states.get(file.move_to or "", source) == source else "other"
    return files


def look(journal: Journal, change: FileChange) -> FileState:
    try:
        return state_of(change, read_snapshot(journal.path_of(change.path)))
    except (OSError, OrcaError):
        return "unknown"


def _remove_temporary(path: str) -> None:
    if os.path.lexists(path):
        require_real_parent(path)
        disk.unlink(path)


def _remove_if_empty(directory: str) -> None:
    require_real_parent(directory)
    try:
        disk.remove_directory(directory)
    except OSError as error:
        if error.errno not in _NOT_OURS_TO_REMOVE:
            raise
