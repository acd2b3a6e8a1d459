"""What squeue last said of our jobs. All processes on all login nodes share this one answer.

A job that is missing from it may just be newer, so absence proves nothing. Instead, whoever asks
names the jobs that Slurm had accepted by then, and those that Slurm lacks get a row as FORGOTTEN.
That needs no agreement between the hosts' clocks.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from node_agent.jobs import records, registry
from node_agent.jobs.runners.slurm import arrays
from node_agent.protocol.errors import OrcaError
from node_agent.system.store import cluster, durable

SECONDS_BETWEEN_LOOKS = 30
# Part of the name of every Slurm job that we submit.
NAME_MARK = ".orca-"
FORGOTTEN = "FORGOTTEN"

_ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED"),
    *("BOOT_FAIL", "DEADLINE", FORGOTTEN),
)
_COLUMNS = (
    *("ArrayJobID", "ArrayTaskID", "State", "Reason", "RestartCnt", "Partition"),
    *("WorkDir", "Name"),
)
_SEPARATOR = "|~|"
_SQUEUE = ("--me", "--noheader", "--all", "--states=all", "-O")
_SACCT = ("--noheader", "--parsable2", "--allocations", "--format=JobID,State,JobName")
# A command waits for the answer, and must still reply in time.
_ANSWER_SECONDS = 40
_LOCK_SECONDS = 90


class Row(Struct, array_like=True):
    """One job, or several tasks of an array that are in the same state."""

    slurm_id: str
    tasks: str
    state: str
    reason: str = ""
    restarts: int = 0
    # While it is pending, all that it may run in: `short,long`.
    partitions: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


class Expected(NamedTuple):
    """A job or task that Slurm has accepted, and whose end we have not recorded."""

    name: str
    directory: str
    slurm_id: str
    task: int | None


class Listing(durable.Record, dict=True):
    is_cache = True

    asked_at: float = 0
    answered_at: float = 0
    # Why there was no answer. Then there are no rows.
    error: str | None = None
    by_name: dict[str, list[Row]] = {}

    def is_within(self, seconds: float) -> bool:
        return abs(time.time() - self.answered_at) < seconds

    def rows_of(self, name: str, task: int | None) -> list[Row]:
        """Return what is known of a task, or with None of a job. A lost reply can make it two."""
        return self._by_task.get((name, task), [])

    @cached_property
    def _by_task(self) -> dict[tuple[str, int | None], list[Row]]:
        found: dict[tuple[str, int | None], list[Row]] = {}
        for name, rows in self.by_name.items():
            for row in rows:
                for task in _tasks_in(row.tasks):
                    found.setdefault((name, task), []).append(row)
        return found


# The listing that was last read, by its file's identity. `wait` reads it for each job.
_last_read: dict[tuple[int, int], Listing] = {}


def read() -> Listing:
    """Return the shared listing, however old. This never asks Slurm."""
    global _last_read
    try:
        with open(_path(), "rb") as file:  # Opening it makes NFS check for a newer one.
            status = os.fstat(file.fileno())
    except OSError:
        return Listing()
    identity = status.st_ino, status.st_mtime_ns
    found = _last_read.get(identity) or durable.read_if_intact(_path(), Listing) or Listing()
    _last_read = {identity: found}
    return found


def refresh(
    pending: Callable[[], Iterable[Expected]] = tuple, max_age: float = SECONDS_BETWEEN_LOOKS
) -> None:
    """Ask Slurm, unless somebody has within `max_age`. `pending` gives what has no job yet."""
    if read().is_within(max_age):
        return
    with cluster.locked(f"{_path()}.lock", _LOCK_SECONDS):
        if read().is_within(max_age):
            return
        # On a full disk, fail before asking: with no answer stored, every poll would ask again.
        durable.write_json(_path(), read(), sync=False)
        expected, listing = [*pending(), *_running()], Listing(asked_at=time.time())
        try:
            listing.by_name = _ask(expected)
        except OrcaError as error:
            listing.error = error.message
        listing.answered_at = time.time()
        durable.write_json(_path(), listing, sync=False)


def _running() -> Iterator[Expected]:
    for job in registry.unfinished():
        if found := job.try_read(records.ALLOCATION, records.AllocationRecord):
            yield Expected(found.name, found.directory, found.slurm_id, found.task)


def _ask(expected: list[Expected]) -> dict[str, list[Row]]:
    from node_agent.jobs.runners.slurm import site

    slurm = site.read().slurm
    columns = ",".join(f"{column}:{_SEPARATOR}" for column in _COLUMNS)
    text = slurm.ask("squeue", [*_SQUEUE, columns], _ANSWER_SECONDS)
    # A user can rename a job. Its id alone is no proof, since ids are used again.
    names = {(one.slurm_id, one.directory): one.name for one in expected}
    by_name: dict[str, list[Row]] = {}
    for fields in (line.split(_SEPARATOR) for line in text.split("\n")):
        if len(fields) > len(_COLUMNS):
            slurm_id, tasks, state, reason, restarts, partitions, directory, name, *_ = fields
            if NAME_MARK in (name := names.get((slurm_id, directory), name)):
                row = Row(slurm_id, tasks, state, reason, int(restarts), partitions)
                by_name.setdefault(name, []).append(row)
    listed = Listing(by_name=by_name)
    missing = [
        one
        for one in expected
        if all(row.slurm_id != one.slurm_id for row in listed.rows_of(one.name, one.task))
    ]
    accounted: dict[tuple[str, str, int | None], str] = {}
    if missing:
        ids = ",".join(sorted({one.slurm_id for one in missing}))
        with suppress(OrcaError):  # Many sites keep no accounts.
            accounted = _parse_accounts(
                slurm.ask("sacct", [*_SACCT, f"--jobs={ids}"], _ANSWER_SECONDS)
            )
    for one in missing:
        state = accounted.get((one.name, one.slurm_id, one.task), FORGOTTEN)
        tasks = "" if one.task is None else str(one.task)
        by_name.setdefault(one.name, []).append(Row(one.slurm_id, tasks, state))
    return by_name


def _parse_accounts(text: str) -> dict[tuple[str, str, int | None], str]:
    """Return the state of each ended job or task in lines like `41_[2-3]|CANCELLED by 0|name`."""
    states: dict[tuple[str, str, int | None], str] = {}
    for fields in (line.split("|") for line in text.splitlines()):
        if len(fields) == 3 and (state := fields[1].partition(" ")[0]) in _ENDED:
            slurm_id, _, tasks = fields[0].partition("_")
            states |= {(fields[2], slurm_id, task): state for task in _tasks_in(tasks)}
    return states


def _tasks_in(text: str) -> list[int | None]:
    return [*arrays.parse_tasks(text)] or [None]


def _path() -> str:
    return f"{cluster.required_state_dir()}/squeue.json"
