"""The dashboard's rows: their sections, their order, and filtering them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from controller import JobStatus, WorkerStatus
from controller.tables import jobs as words
from controller.tables.layout import Cell
from node_agent.protocol.attention import GROUPS, Group
from node_agent.protocol.outcomes import outcome_of
from node_agent.protocol.sessions import natural_order

NEEDS_YOU, TO_REVIEW, RUNNING, QUEUED, TO_CLEAN_UP, FINISHED = SECTIONS = (
    "Needs you",
    "To review",
    "Running",
    "Queued",
    "To clean up",
    "Finished",
)
SECTION_OF_GROUP: dict[Group, str] = {
    "needs_you": NEEDS_YOU,
    "to_review": TO_REVIEW,
    "under_way": RUNNING,
    "to_clean_up": TO_CLEAN_UP,
    "earlier": FINISHED,
}

# A node, and the job's id there.
Key = tuple[str, str]


def key_of(job: JobStatus) -> Key:
    # The older scripts' workers have no job id.
    return job.node, job.job_id or job.session


@dataclass(frozen=True)
class Row:
    """One job, worker or sweep. A point of an opened sweep is in the section of that sweep."""

    job: JobStatus
    section: str
    is_point: bool = False

    @property
    def key(self) -> Key:
        return key_of(self.job)

    @cached_property
    def state(self) -> Cell:
        """What `status` has as the state, or as the report where that says more."""
        job = self.job
        if isinstance(job, WorkerStatus) and job.reported and job.reported == outcome_of(job):
            return words.report(job)
        return words.state(job)

    @cached_property
    def searchable(self) -> str:
        job = self.job
        parts = [job.session, job.node, self.section, self.state[0], words.latest(job)]
        if isinstance(job, WorkerStatus):
            parts += [job.backend or "", words.git(job)[0]]
        return "\n".join(parts).casefold()


def arrange(jobs: list[JobStatus], points: Iterable[JobStatus] = ()) -> list[Row]:
    """Return the rows, most pressing first. Each of `points` follows the row of its sweep."""
    listed = set(map(key_of, jobs))
    by_sweep: defaultdict[tuple[str, str], list[JobStatus]] = defaultdict(list)
    for point in sorted(points, key=lambda point: natural_order(point.session)):
        if point.queue and point.queue.sweep and key_of(point) not in listed:
            by_sweep[point.node, point.queue.sweep].append(point)
    rows = []
    for rank, job in words.ranked(jobs):
        section = SECTION_OF_GROUP[GROUPS[rank]]
        if section == RUNNING and job.state == "queued":
            section = QUEUED
        rows.append(Row(job, section))
        if job.sweep and not job.superseded:
            rows += [Row(one, section, True) for one in by_sweep.pop((job.node, job.session), [])]
    return sorted(rows, key=lambda row: SECTIONS.index(row.section))


def matching(rows: list[Row], wanted: str) -> list[Row]:
    """Return the rows that have every word of `wanted`, in any case."""
    terms = wanted.casefold().split()
    return [row for row in rows if all(term in row.searchable for term in terms)] if terms else rows


def named(rows: list[Row], wanted: str) -> Row | None:
    """Return the first row whose session is one of the words of `wanted`."""
    terms = wanted.casefold().split()
    return next((row for row in rows if row.job.session.casefold() in terms), None)


def successor(selected: Row, rows: list[Row]) -> Row | None:
    """Return the row that now stands for the selected one's session, if any does.

    A session gets a new job id when it leaves the queue, and when it is retried or resumed.
    """
    was = selected.job
    namesakes = [row for row in rows if (row.job.node, row.job.session) == (was.node, was.session)]
    same = next((row for row in namesakes if row.key == selected.key), None)
    if same and (was.superseded or not same.job.superseded):
        return same
    return next((row for row in namesakes if not row.job.superseded), same)
