"""Finding the changes that nobody recorded, by comparing each job's state with its last mark.

Those are the changes of release 0.1's jobs and remote-fleet's, and any after which the process that
would have recorded them died. Readers do this, since only they are sure to come later.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import partial

from node_agent.events import places, recording, rows
from node_agent.events.rows import Subject
from node_agent.events.watching import Files, JobWatch
from node_agent.jobs import archive_index, queue_link, records, registry, restore, state, undone
from node_agent.jobs.compat import exports
from node_agent.jobs.compat.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.marks import mark_of
from node_agent.queue import entries, store
from node_agent.system.store import cluster

_WATCH_SECONDS = 0.5
_COMPARE_SECONDS = 30
_FOREIGN_JOBS = 20


class Comparer:
    """`recover` undoes abandoned launches, which have no events until then."""

    def __init__(self, settings: NodeSettings, recover: Callable[[], None]) -> None:
        self._settings = settings
        self._recover = recover
        self._watches: dict[str, JobWatch] = {}
        self._known_ids: set[str] = set()
        directories = cluster.state_dirs()
        self._job_lists = Files(list(map(registry.jobs_dir, directories)))
        self._others = Files(
            [f"{directory}/{name}" for directory in directories for name in ("cleanups", "undone")]
        )
        self._watch_at = self._compare_at = 0.0

    def tick(self) -> None:
        """Do what is due: watch the running jobs often, and compare all the rest seldom."""
        if time.monotonic() >= self._watch_at:
            # Whatever is wrong with the jobs' records, the journal itself can still be read.
            with suppress(OrcaError, OSError):
                self._watch()
            self._watch_at = time.monotonic() + _WATCH_SECONDS

    def _watch(self) -> None:
        if self._others.have_changed() or time.monotonic() >= self._compare_at:
            self.compare_everything()
        if self._job_lists.have_changed():
            self._watch_new_jobs()
        for watch in list(self._watches.values()):
            has_ended = watch.job.has(records.EXIT) or not os.path.isdir(watch.job.directory)
            watch.is_up_to_date &= not has_ended
            watch.tick_from_outside()
            if has_ended:
                del self._watches[watch.job.id]

    def compare_everything(self) -> None:
        self._compare_at = time.monotonic() + _COMPARE_SECONDS
        restore.if_state_was_deleted()
        marks: dict[str, str] = {}
        for journal in places.everywhere():
            marks |= journal.marks()
        jobs = [*registry.current(), *filter(_may_change, archive_index.read().open_jobs())]
        jobs.sort(key=lambda job: registry.stamp_of(job.id))
        self._known_ids |= {job.id for job in jobs if job.has(records.EXIT)}
        unclear = [job for job in jobs if not _record_if_changed(rows.of_job(job), marks)]
        if any(state.judge(job).abandoned for job in unclear):
            self._recover()
        for subject in self._without_jobs({job.id for job in jobs}):
            _record_if_changed(subject, marks)

    def _watch_new_jobs(self) -> None:
        # Not `registry.current`: a launch makes the directory before the record.
        jobs = registry.unarchived()
        for job in reversed(jobs):
            if job.id not in self._known_ids:
                self._watches[job.id] = JobWatch(job)
        self._known_ids = {job.id for job in jobs}

    def _without_jobs(self, our_ids: set[str]) -> Iterator[Subject]:
        batch_ids = sorted({*store.open_ids(), *store.ended_ids()}, key=registry.stamp_of)
        for batch in store.readable(batch_ids):
            yield from rows.of_batch(batch)
        yield from map(rows.of_undone, undone.everything())
        own, foreign = places.everywhere()[0], ForeignJobs(self._settings)
        for listed in foreign.newest(None, _FOREIGN_JOBS, our_ids):
            yield Subject(own, listed.job_id, partial(_look_at_foreign, foreign, listed))


def _look_at_foreign(foreign: ForeignJobs, listed: exports.RemoteFleetRecord) -> JobStatus | None:
    row = foreign.describe(listed)
    return None if row.state == "unknown" else rows.settled(row)


def _may_change(archived: Job) -> bool:
    """Leave out the queue's jobs, of which there may be thousands. It has recorded their ends."""
    record = archived.try_read(records.JOB, records.JobRecord)
    return not (record and record.kind == "job" and queue_link.batch_id_in(record.operation_id))


def record_dismissals(shown: list[JobStatus]) -> None:
    """Record each of these rows that has been dismissed."""
    dismissed = {row.job_id: row for row in shown if row.dismissed}
    subjects: dict[str, Subject] = {}
    for row in dismissed.values():
        # An undone launch is forgotten once it is dismissed, so this row is all that is left.
        subjects[row.job_id] = Subject(places.everywhere()[0], row.job_id, partial(copy, row))
        found = entries.find(row.job_id)
        subjects |= {one.id: one for one in rows.of_batch(entries.batch_of(found))} if found else {}
        subjects |= {job.id: rows.of_job(job) for job in registry.named(row.job_id)}
    for job_id in dismissed:
        recording.record(subjects[job_id])


def _record_if_changed(subject: Subject, marks: dict[str, str]) -> bool:
    """Return False if the subject cannot be looked at just now."""
    with suppress(OrcaError, OSError):
        if row := subject.look():
            if mark_of(row) != marks.get(subject.id):
                recording.record(subject)
            return True
    return False
