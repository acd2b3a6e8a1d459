"""`--after` and `--after-any`.

A dependency is a name, and means the latest work of that name. So running a failed job again, in
whatever way, releases what comes after it.
"""

from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from node_agent.jobs import lookup, registry
from node_agent.protocol import names
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.jobs import NO_SUCH_SESSION, check_session
from node_agent.protocol.queue import DEPENDENCY_CYCLE
from node_agent.queue import batches, entries, kinds, progress, store
from node_agent.queue.batches import Batch

_LOOK_AHEAD = 20

# `failing` is a sweep with a failed point and others still to run.
Progress = Literal["succeeded", "failed", "stopped", "under_way", "failing", "gone"]


class UnmetDependency(NamedTuple):
    """Why a batch cannot start yet. If it `is_held`, it never will unless the user acts."""

    reason: str
    is_held: bool = False


def expand(patterns: list[str], own_names: set[str]) -> list[str]:
    """Return the names that these names and globs mean now, or refuse if one means nothing.

    A glob leaves out `own_names`, and gives a sweep's own name in place of all its points.
    """
    found: list[str] = []
    for pattern in patterns:
        if any(character in pattern for character in "*?["):
            matched = _matching(pattern, own_names)
        else:
            check_session(pattern, new=False)
            is_known = pattern in own_names or entries.find(pattern) or lookup.named(pattern)
            matched = [names.session_in(pattern)] if is_known else []
        if not matched:
            raise NO_SUCH_SESSION(
                f"it cannot come after {pattern[:100]}, since nothing on this node has that name",
                "Submit that first, on the same node. List what is there with: orca-ctl status",
            )
        found += matched
    return list(dict.fromkeys(found))


def refuse_cycle(session: str, own_names: set[str], comes_after: list[str]) -> None:
    """Raise if any of `comes_after` is, or itself waits for, one of `own_names`."""
    paths = [[session, name] for name in comes_after]
    seen = set()
    while paths:
        path = paths.pop()
        if path[-1] in own_names:
            raise DEPENDENCY_CYCLE(
                f"{session} would wait for itself: {' after '.join(path)}",
                f"Leave out --after {path[1]}, or use another name.",
            )
        found = entries.find(path[-1])
        if found and found.is_open and (batch := entries.batch_of(found)).id not in seen:
            seen.add(batch.id)
            paths += [[*path, name] for name in (*batch.after, *batch.after_any)]


def refuse_work_of_the_host(comes_after: list[str]) -> None:
    """Raise if a cluster's batch would wait for work whose end nobody would tell Slurm of."""
    for name in comes_after:
        found = entries.find(name)
        is_on_cluster = found is not None and entries.batch_of(found).is_on_cluster
        if not is_on_cluster and _progress_of(name) in ("under_way", "failing"):
            raise USAGE(
                f"a Slurm job cannot come after {name}, which Slurm does not run",
                f"Wait for it first, with: orca-ctl wait {name}",
            )


def drop_met(batch: Batch) -> UnmetDependency | None:
    """Drop from `batch`, in memory, the dependencies that are met. Return what it still waits for.

    It looks past the first few that are not met, so that a failure among them is reported early.
    """
    waits: list[UnmetDependency] = []
    for pending, needs_success in ((batch.after, True), (batch.after_any, False)):
        for name in list(pending):
            if len(waits) >= _LOOK_AHEAD:
                break
            if wait := _wait_for(name, needs_success):
                waits.append(wait)
            else:
                pending.remove(name)
    return max(waits, key=lambda wait: wait.is_held, default=None)


def _wait_for(name: str, needs_success: bool) -> UnmetDependency | None:
    try:
        reached = _progress_of(name)
    except OrcaError as error:
        return UnmetDependency(
            f"it comes after {name}, whose state is not known: {error.message}", True
        )
    if reached == "under_way" or (reached == "failing" and not needs_success):
        return UnmetDependency(f"waiting for {name}")
    if reached == "succeeded" or not needs_success:
        return None
    if reached == "gone":
        return UnmetDependency(
            f"it comes after {name}, which is no longer on record; launch that again", True
        )
    what = {"failed": "failed", "stopped": "was stopped", "failing": "has a failed point"}[reached]
    return UnmetDependency(
        f"it comes after {name}, which {what}; `orca-ctl retry {name}` releases it", True
    )


def _progress_of(name: str) -> Progress:
    found = progress.find(name)
    progress.require_known(name, found)
    if found:
        progress.count_recoveries(entries.batch_of(found), entries.points_of(found))
        states = set(found.states if isinstance(found, Batch) else found.state)
        if found.is_open:
            return "failing" if batches.FAILED in states else "under_way"
        if batches.FAILED in states:
            return "failed"
        return "stopped" if batches.STOPPED in states else "succeeded"
    for job in registry.named(name)[:1]:
        ending = kinds.named(job.record.kind).ending(job)
        return ending.outcome if ending else "under_way"
    return "gone"


def _matching(pattern: str, own_names: set[str]) -> list[str]:
    matched, in_sweeps = [], set()
    newest = [ids[0] for ids in map(store.ids_named, sorted(store.sessions())) if ids]
    for batch in store.readable(newest):
        points = [n for n in batch.names() if fnmatchcase(n, pattern) and n not in own_names]
        if batch.is_sweep and batch.session not in own_names:
            is_whole = len(points) == len(batch.states) or fnmatchcase(batch.session, pattern)
            if is_whole:
                in_sweeps.update(batch.names())
                points = [batch.session]
        matched += points
    job_names = {job.session for job in registry.current()}
    with suppress(OSError):
        job_names.update(registry.archived_sessions())
    others = sorted(job_names - in_sweeps - own_names)
    return matched + [name for name in others if fnmatchcase(name, pattern)]
