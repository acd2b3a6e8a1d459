"""Moving old finished jobs out of `jobs/`, so that their number does not slow status."""

import os
from contextlib import suppress

from node_agent.jobs import exports, records, registry, state
from node_agent.system import disk, durable

KEPT_FINISHED = 100


def retire_old_jobs() -> None:
    """Call it under the admission lock."""
    found = registry.directories(registry.jobs_dir())
    if len(found) <= KEPT_FINISHED:
        return
    finished = [job for job in found if job.has(records.EXIT)]
    # By when they ended: a week's training that ended just now is not old.
    finished.sort(key=lambda job: os.stat(job.path(records.EXIT)).st_mtime_ns)
    for job in finished[:-KEPT_FINISHED]:
        verdict = state.judge(job)
        if not verdict.is_live and not state.leftovers(job, verdict):
            with suppress(OSError):
                durable.remove_file(exports.record_path(job.id))
                durable.make_directories(f"{registry.archive_dir()}/{job.session}")
                disk.rename(job.directory, f"{registry.archive_dir()}/{job.session}/{job.id}")
