"""Carrying out a plan: back up, journal `prepared`, write, journal `committed`.

Renaming the `committed` journal into place is the commit point. A crash before `prepared` leaves
a scratch directory, which pruning clears. One between the two leaves a mixed tree, which
`rollback` or a retry undoes, and which no other patch may touch until then.
"""

import os
import time
from collections import Counter
from contextlib import suppress

from node_agent.patch import journal as store
from node_agent.patch import stored_results
from node_agent.patch.conflicts import changed_since_read, summarise
from node_agent.patch.journal import FileChange, Journal
from node_agent.patch.plan import PatchPlan
from node_agent.patch.signals import HeldSignals
from node_agent.patch.undo import Undo, describe, files_with_states, recovery_hint
from node_agent.patch.workdir import existing_directory, missing_directories, require_real_parent
from node_agent.patch.writes import FileChangedError, Write, sync_parents
from node_agent.protocol.patch import NO_SPACE, RESTORED, PatchResult, Problem
from node_agent.system.store import disk, durable, host, paths

MIN_FREE_BYTES = 256 << 20


def require_space(writes: list[Write]) -> None:
    """Raise unless each disk has room for its new files. The backups' disk keeps a reserve."""
    places: dict[int, str] = {}
    needed: Counter[int] = Counter()
    originals = sum(len(write.current.data) for write in writes if write.current)
    demands = [(store.backup_dir("any"), originals + MIN_FREE_BYTES)]
    demands += [(write.path, write.data.size) for write in writes if write.data]
    for path, size in demands:
        directory = existing_directory(path)
        device = os.stat(directory).st_dev
        places.setdefault(device, directory)
        needed[device] += size
    for device, directory in places.items():
        status = os.statvfs(directory)
        free = status.f_bavail * status.f_frsize
        # Some FUSE file systems report no size at all.
        if status.f_blocks and free < needed[device]:
            raise NO_SPACE(
                f"{directory} has {free >> 20} MiB free, and needs {(needed[device] >> 20) + 1}",
                f"Free some space: {MIN_FREE_BYTES >> 20} MiB must stay free beside the backups.",
            )


class Transaction:
    def __init__(
        self, plan: PatchPlan, writes: list[Write], patch_id: str, patch_sha256: str
    ) -> None:
        self._writes = writes
        self._originals = {w.current.sha256: w.current.data for w in writes if w.current}
        self._journal = Journal(
            patch_id=patch_id,
            state="prepared",
            patch_sha256=patch_sha256,
            workdir=plan.workdir,
            host=host.identity(),
            tree_is_shared=os.stat(plan.workdir).st_dev == os.stat(paths.state_dir()).st_dev,
            updated_at_epoch=time.time(),
            file_count=len(plan.files),
            backup_bytes=sum(map(len, self._originals.values())),
            changes=_changes(plan, writes),
            new_directories=_new_directories(plan, writes),
            files=stored_results.from_reply([file.result for file in plan.files]),
            warnings=plan.warnings,
        )

    def run(self, result: PatchResult) -> None:
        """Make the changes, and set the state of `result`."""
        with HeldSignals() as signals:
            try:
                store.prepare(self._journal, self._originals)
                self._write(signals)
                store.mark(self._journal, "committed")
            except OSError as error:
                self._abandon(error, result)
            else:
                result.state = "applied"

    def _write(self, signals: HeldSignals) -> None:
        journal = self._journal
        directories = [journal.path_of(name) for name in journal.new_directories]
        for directory in directories:
            require_real_parent(directory)
            with suppress(FileExistsError):
                disk.make_directory(directory, 0o777)
        for index, write in enumerate(self._writes):
            signals.check()
            write.stage(journal.temporary_for(index))
        for write in self._writes:
            signals.check()
            write.perform()
        sync_parents([write.path for write in self._writes] + directories)
        signals.check()

    def _abandon(self, cause: OSError, result: PatchResult) -> None:
        journal = self._journal
        undo = Undo(journal, force=True)
        try:
            # The failed commit may have reached the disk; it must not outlast the new files.
            if journal.state == "committed":
                store.mark(journal, "prepared")
        except OSError as error:
            undo.failures.append(describe(error))
        else:
            undo.run(
                untouched={write.path for write in self._writes if not write.touched},
                torn={write.path for write in self._writes if write.torn},
            )
        result.saved += undo.saved
        if undo.failures:
            result.state, result.files = "partial", files_with_states(journal)
            result.error = undo.problem(f"{describe(cause)}; then ")
            return
        self._retire(result)
        if isinstance(cause, FileChangedError):
            name = os.path.relpath(cause.filename, journal.workdir)
            result.state, result.conflicts = "conflict", [changed_since_read(name).conflict]
            result.error = summarise(result.conflicts)
        else:
            result.state = "restored"
            message = f"{describe(cause)}; every file is as it was"
            result.error = Problem(RESTORED.name, message, "Fix the cause, and try again.")

    def _retire(self, result: PatchResult) -> None:
        patch_id = self._journal.patch_id
        try:
            durable.remove_tree(store.scratch_dir(patch_id))
            if store.has_backup(patch_id):
                store.mark(self._journal, "restored")
        except OSError as error:
            reason = f"the journal could not be closed: {describe(error)}"
            result.warnings.append(f"{reason}. {recovery_hint(patch_id)}")


def _changes(plan: PatchPlan, writes: list[Write]) -> list[FileChange]:
    results = (file.result for file in plan.files)
    after = {result.move_to or result.path: result.sha256_after for result in results}
    changes = []
    for write in writes:
        name = os.path.relpath(write.path, plan.workdir)
        change = FileChange(name, None, after.get(name))
        if write.current:
            change.before, change.attributes = write.current.sha256, write.current.attributes
        changes.append(change)
    return changes


def _new_directories(plan: PatchPlan, writes: list[Write]) -> list[str]:
    missing = {directory for write in writes for directory in missing_directories(write.path)}
    return sorted(os.path.relpath(directory, plan.workdir) for directory in missing)
