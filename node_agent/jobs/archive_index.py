"""The archived jobs that `status` may still have to show, so that it need not read the rest.

Every release archives by age alone, so a worker that awaits cleanup can be there, as can a failure
that nobody has seen. The index is a cache, and is brought up to date after `jobs/` has changed.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from node_agent.jobs import records, registry
from node_agent.jobs.registry import Job
from node_agent.protocol.attention import FAILURE_SECONDS
from node_agent.system.store import cluster, durable

# Some file systems keep times to the second.
_CLOCK_STEP_NS = 2 * 10**9
# Its name, and its `.`.
_OWN_LINKS = 2
_WORKER_RECORD = "worker.json"


class _Index(durable.Record):
    is_cache = True

    # The modification time of `jobs/` when the archive was last read.
    as_of_ns: int = 0
    job_count: int = 0
    # The jobs that `status` has not yet found to need no more attention.
    open_ids: list[str] = []


class ArchiveIndex:
    """The indexes of these state directories, as one."""

    def __init__(self, state_dirs: Iterable[str] = ()) -> None:
        self._indexes = {state_dir: _read(state_dir) for state_dir in state_dirs}
        self.job_count = sum(index.job_count for index in self._indexes.values())

    def open_jobs(self) -> list[Job]:
        jobs = (
            Job(registry.archived_directory(state_dir, job_id))
            for state_dir, index in self._indexes.items()
            for job_id in index.open_ids
        )
        return [job for job in jobs if job.has(records.JOB)]

    def keep_only(self, job_ids: set[str]) -> None:
        """Drop every job but these from the open ones."""
        for state_dir, index in self._indexes.items():
            if not job_ids.issuperset(index.open_ids):
                index.open_ids = sorted(job_ids.intersection(index.open_ids))
                _write(state_dir, index)


def read() -> ArchiveIndex:
    return ArchiveIndex(cluster.state_dirs())


def discard(state_dir: str) -> None:
    durable.remove_file(_path(state_dir))


def _read(state_dir: str) -> _Index:
    try:
        changed_ns = os.stat(registry.jobs_dir(state_dir)).st_mtime_ns
    except FileNotFoundError:
        return _Index()
    index = durable.read_if_intact(_path(state_dir), _Index) or _Index()
    if index.as_of_ns != changed_ns and os.path.isdir(archive := registry.archive_dir(state_dir)):
        _add_new_jobs(index, archive, changed_ns)
        _write(state_dir, index)
    return index


def _add_new_jobs(index: _Index, archive: str, changed_ns: int) -> None:
    since_ns = min(index.as_of_ns, changed_ns) - _CLOCK_STEP_NS
    open_ids = set(index.open_ids)
    index.as_of_ns, index.job_count = changed_ns, 0
    for session in durable.list_directory(archive):
        directory = f"{archive}/{session}"
        with suppress(OSError):
            found = os.stat(directory)
            # Most file systems count a directory's subdirectories, which saves listing each one.
            is_counted = found.st_nlink > _OWN_LINKS
            index.job_count += (
                found.st_nlink - _OWN_LINKS if is_counted else len(os.listdir(directory))
            )
            if found.st_mtime_ns >= since_ns:
                open_ids.update(_possibly_open(directory))
    index.open_ids = sorted(open_ids)


def _possibly_open(directory: str) -> Iterator[str]:
    """Yield the ids of one session's workers, and of its newest job if that ended recently."""
    jobs = registry.directories(directory)
    yield from (job.id for job in jobs if job.has(_WORKER_RECORD))
    if jobs and os.stat(jobs[0].path(records.EXIT)).st_mtime > time.time() - FAILURE_SECONDS:
        yield jobs[0].id


def _write(state_dir: str, index: _Index) -> None:
    with suppress(OSError):
        durable.write_json(_path(state_dir), index, sync=False)


def _path(state_dir: str) -> str:
    return f"{state_dir}/archive-index.json"
