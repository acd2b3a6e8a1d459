"""The archived jobs that `status` may still have to show, so that it need not read the rest.

Every release archives by age alone, so a worker that awaits cleanup can be there, as can a failure
that nobody has seen. The index is a cache, and is brought up to date after `jobs/` has changed.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from node_agent.jobs import records, registry
from node_agent.jobs.registry import Job
from node_agent.protocol.attention import FAILURE_SECONDS
from node_agent.protocol.errors import OrcaError
from node_agent.system.store import durable, host

# Some file systems keep times to the second.
_CLOCK_STEP_NS = 2 * 10**9
_WORKER_RECORD = "worker.json"


class ArchiveIndex(durable.Record):
    is_cache = True

    # The modification time of `jobs/` when the archive was last read.
    as_of_ns: int = 0
    job_count: int = 0
    # The jobs that `status` has not yet found to need no more attention.
    open_ids: list[str] = []

    def open_jobs(self) -> list[Job]:
        jobs = (Job(registry.archived_directory(job_id)) for job_id in self.open_ids)
        return [job for job in jobs if job.has(records.JOB)]

    def keep_only(self, job_ids: set[str]) -> None:
        """Drop every job but these from `open_ids`."""
        if not job_ids.issuperset(self.open_ids):
            self.open_ids = sorted(job_ids.intersection(self.open_ids))
            _write(self)


def read() -> ArchiveIndex:
    try:
        changed_ns = os.stat(registry.jobs_dir()).st_mtime_ns
    except FileNotFoundError:
        return ArchiveIndex()
    index = None
    with suppress(OrcaError):
        index = durable.read_record(_path(), ArchiveIndex)
    index = index or ArchiveIndex()
    if index.as_of_ns != changed_ns and os.path.isdir(registry.archive_dir()):
        _add_new_jobs(index, changed_ns)
        _write(index)
    return index


def discard() -> None:
    durable.remove_file(_path())


def _add_new_jobs(index: ArchiveIndex, changed_ns: int) -> None:
    since_ns = min(index.as_of_ns, changed_ns) - _CLOCK_STEP_NS
    open_ids = set(index.open_ids)
    index.as_of_ns, index.job_count = changed_ns, 0
    for session in durable.list_directory(registry.archive_dir()):
        directory = f"{registry.archive_dir()}/{session}"
        with suppress(OSError):
            index.job_count += len(os.listdir(directory))
            if os.stat(directory).st_mtime_ns >= since_ns:
                open_ids.update(_possibly_open(directory))
    index.open_ids = sorted(open_ids)


def _possibly_open(directory: str) -> Iterator[str]:
    """Yield the ids of one session's workers, and of its newest job if that ended recently."""
    jobs = registry.directories(directory)
    yield from (job.id for job in jobs if job.has(_WORKER_RECORD))
    if jobs and os.stat(jobs[0].path(records.EXIT)).st_mtime > time.time() - FAILURE_SECONDS:
        yield jobs[0].id


def _write(index: ArchiveIndex) -> None:
    with suppress(OSError):
        durable.write_json(_path(), index, sync=False)


def _path() -> str:
    return f"{host.state_dir()}/archive-index.json"
