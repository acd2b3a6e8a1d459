"""Reading one metric from the logs of many jobs."""

import time
from collections.abc import Iterator

from node_agent.jobs import describe, lookup, registry, state
from node_agent.jobs.log import metrics
from node_agent.jobs.registry import Job
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.metrics import Metric, Score, Scores, check_metric
from node_agent.protocol.queue import QueueInfo
from node_agent.protocol.sessions import Patterns
from node_agent.queue import entries, progress, store
from node_agent.queue.batches import Batch
from node_agent.queue.describing import Describer
from node_agent.queue.entries import Entry
from node_agent.system.context import Context

# Well within the call's deadline, so that a slow disk still gives an answer.
_SEARCH_SECONDS = 60
# In one reply, so that the largest sweep's fits in a frame.
_MOST_HISTORY = 500_000


def metric(request: Metric, context: Context) -> Scores:
    check_metric(request)
    deadline = time.monotonic() + _SEARCH_SECONDS
    chosen = list(_chosen(Patterns(request.sessions), context.settings.name))
    history = min(request.history, _MOST_HISTORY // (len(chosen) or 1))
    scores = []
    for score, log_path in chosen:
        if log_path and time.monotonic() > deadline:
            score.problem = "time ran out; name fewer sessions"
        elif log_path:
            _read(score, log_path, request.name, history)
        scores.append(score)
    return Scores(request.name, sorted(scores, key=Score.rank))


def _chosen(patterns: Patterns, node: str) -> Iterator[tuple[Score, str | None]]:
    """Yield a blank score, and the log if there is one, for the latest use of each name."""
    points, describer = _entries(patterns), Describer(node)
    jobs: dict[str, Job] = {}
    for job in lookup.matching(Patterns([*patterns.names, *patterns.globs, *points])):
        jobs.setdefault(job.id if job.id in patterns.names else job.session, job)
    for name in points.keys() | jobs.keys():
        entry, latest = points.get(name), jobs.get(name)
        if latest and not (entry and _awaits_its_job(entry, latest)):
            found = describe.describe(latest, state.judge(latest), node, None)
            origin = entry if entry and _is_attempt(latest, entry) else entries.of_job(latest)
            found.queue = describer.info(origin) if origin else None
            yield _blank_score(found), found.log_path
        elif entry:
            yield _blank_score(describer.row(entry)), None


def _blank_score(found: JobStatus) -> Score:
    info = found.queue or QueueInfo()
    return Score(
        node=found.node,
        session=found.session,
        job_id=found.job_id,
        state=found.state,
        sweep=info.sweep,
        values=info.values,
        workdir=found.workdir,
    )


def _entries(patterns: Patterns) -> dict[str, Entry]:
    """Return the entries that the patterns cover, and all the points of a sweep that they name."""
    found: dict[str, Entry] = {}
    newest = [ids[0] for ids in map(store.ids_named, store.sessions()) if ids]
    for batch in sorted(store.readable(newest), key=lambda batch: batch.submitted_at):
        if points := _points_covered(batch, patterns):
            current = progress.catch_up(batch)
            found |= {current.name_of(point): Entry(current, point) for point in points}
    return found


def _points_covered(batch: Batch, patterns: Patterns) -> list[int]:
    is_named = patterns.cover(batch.session, batch.id)
    return [point for point, name in enumerate(batch.names()) if is_named or patterns.cover(name)]


def _is_attempt(job: Job, entry: Entry) -> bool:
    return entries.origin_of(job) == (entry.batch.id, entry.point)


def _awaits_its_job(entry: Entry, latest: Job) -> bool:
    """Return whether the latest job of the entry's name is from before the entry's current turn."""
    if _is_attempt(latest, entry):
        return latest.record.operation_id != entry.operation_id
    return registry.stamp_of(latest.id) < registry.stamp_of(entry.id)


def _read(score: Score, log_path: str, name: str, history: int) -> None:
    try:
        if history:
            numbers = metrics.all_numbers(log_path, name)
            score.text = numbers[-1] if numbers else None
            score.history = metrics.sample(numbers, history)
        else:
            score.text = metrics.last_number(log_path, name)
    except OSError as error:
        score.problem = f"its log cannot be read: {error.strerror}"
    if score.text:
        score.number = metrics.value_of(score.text)
