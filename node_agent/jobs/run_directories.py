"""The directory in which a job with `--code` runs: `<workdir>/orca-runs/<launch's id>/<session>`.

It starts as the job's own copy of the snapshot. Once the job has succeeded, the files that it did
not change are removed, so a sweep's code stays on the disk only once. What a job wrote stays.
"""

import os
import shutil
from contextlib import suppress

from node_agent.jobs import records, snapshots
from node_agent.jobs.registry import Job
from node_agent.jobs.snapshots import StoredFile
from node_agent.protocol.code import NO_SNAPSHOT
from node_agent.system.copying.hashing import hash_file
from node_agent.system.store import disk, durable
from node_agent.system.store.text import path_as_text

# A session's name cannot have a dot, so these never clash with one.
_COMMIT_FILE, _DIFF_FILE = "commit.txt", "changes.diff"


def of_launch(workdir: str, launch_id: str) -> str:
    """Return the directory that holds the run directories of one job, or of a whole sweep."""
    return f"{workdir.rstrip('/')}/orca-runs/{launch_id}"


def fill(job: Job, snapshot_id: str) -> None:
    """Copy the snapshot to the job's workdir. What an earlier attempt left there is kept."""
    snapshot, directory = snapshots.read(snapshot_id), job.record.workdir
    record = records.CodeRecord(snapshot_id, snapshot.commit, bool(snapshot.diff))
    durable.write_json(job.path(records.CODE), record, sync=False)
    durable.make_directories(directory, 0o777)
    parent = os.path.dirname(directory)
    if snapshot.commit and not os.path.exists(f"{parent}/{_COMMIT_FILE}"):
        durable.write_file(f"{parent}/{_DIFF_FILE}", snapshot.diff)
        durable.write_file(f"{parent}/{_COMMIT_FILE}", f"{snapshot.commit}\n".encode())
    for file in snapshot.files:
        if not os.path.lexists(path := _path_of(file, directory)):
            _create(file, path)


def discard(job: Job) -> None:
    """Take back `fill`, for a job that never started."""
    remove_unchanged_code(job)
    disk.remove_directory(job.record.workdir)
    parent = os.path.dirname(job.record.workdir)
    if os.path.basename(parent) == job.id:  # Otherwise other points and attempts share it.
        for name in (_COMMIT_FILE, _DIFF_FILE):
            durable.remove_file(f"{parent}/{name}")
        disk.remove_directory(parent)


def remove_unchanged_code(job: Job) -> None:
    """Remove each file that is still the snapshot's, and the directories that are then empty."""
    record = job.read(records.CODE, records.CodeRecord)
    if record is None:
        return
    directory = os.path.realpath(job.record.workdir)
    for file in reversed(snapshots.read(record.snapshot_id).files):
        path = _path_of(file, directory)
        with suppress(OSError):
            # The job may have replaced a directory with a link to somebody's own files.
            if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
                continue
            if file.kind == "directory":
                disk.remove_directory(path)
            elif _is_unchanged(file, path):
                disk.unlink(path)


def _create(file: StoredFile, path: str) -> None:
    if file.kind == "directory":
        disk.make_directory(path, file.mode | 0o700)
    elif file.kind == "symlink":
        disk.symlink(os.fsdecode(file.target), path)
    else:
        # Not a hard link: a job that wrote to the file would change it for every other job.
        content, partial = (
            snapshots.content_path(file.sha256),
            f"{os.path.dirname(path)}/.orca-code",
        )
        durable.remove_file(partial)
        if (
            not os.path.exists(content)
            or hash_file(shutil.copyfile(content, partial)) != file.sha256
        ):
            durable.remove_file(partial)
            durable.remove_file(content)  # So that the next launch sends it again.
            raise NO_SNAPSHOT(
                f"the node's copy of {path_as_text(file.path)} is damaged", "Launch it again."
            )
        os.chmod(partial, file.mode)
        disk.set_modified(partial, _time_of_copies(file))
        disk.rename(partial, path)


def _is_unchanged(file: StoredFile, path: str) -> bool:
    if file.kind == "symlink":
        return os.fsencode(os.readlink(path)) == file.target
    status = os.lstat(path)
    # A job that writes a file with the bytes that it had has still made a result.
    is_untouched = (status.st_size, status.st_mtime_ns) == (file.size, _time_of_copies(file))
    return is_untouched and hash_file(path) == file.sha256


def _time_of_copies(file: StoredFile) -> int:
    """Return the modification time that a copy gets: when its content reached the node."""
    return int(os.stat(snapshots.content_path(file.sha256)).st_ctime) * 10**9


def _path_of(file: StoredFile, directory: str) -> str:
    return f"{directory}/{os.fsdecode(file.path)}"
