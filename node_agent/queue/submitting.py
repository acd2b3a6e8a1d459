"""Adding a batch to the queue, whole or not at all. Writing batch.json is the commit point."""

import time
from collections.abc import Sequence

from msgspec import Struct

from node_agent.jobs import registry, state
from node_agent.protocol.errors import TOO_LARGE, OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import SESSION_IN_USE, check_session
from node_agent.protocol.queue import MAX_POINTS, QueueOptions
from node_agent.queue import batches, dependencies, entries, process, progress, store
from node_agent.queue.batches import Batch, Template
from node_agent.system.store import build

_TITLE_CHARS = 200


class Submission(Struct, kw_only=True):
    kind: str
    session: str
    operation_id: str
    # Equal for two submissions that ask for the same work.
    fingerprint: str
    title: str
    options: QueueOptions
    template: Template
    secrets: dict[str, str] = {}
    gpus: int = 0
    is_on_cluster: bool = False
    # One point for each, named SESSION-<label>, in place of the numbered points of `--each`.
    labels: Sequence[str] = ()


def find_repeat(session: str, operation_id: str, fingerprint: str) -> Batch | None:
    """Return the batch that this operation made, or an open one that the same command made.

    One that cannot be read may be that batch, and so is an error.
    """
    for batch in filter(None, map(store.read, store.ids_named(session))):
        if operation_id in batch.operation_ids:
            return batch
        if batch.fingerprint == fingerprint and progress.catch_up(batch).is_open:
            return batch
    return None


def submit(submission: Submission, settings: NodeSettings) -> tuple[Batch, bool]:
    """Queue the work. Return its batch, and whether an earlier try had already queued it."""
    batch = _new_batch(submission, settings)
    own_names = {batch.session, *batch.names()}
    check_session(max(own_names, key=len), new=True)
    with store.lock(on_cluster=batch.is_on_cluster):
        if earlier := find_repeat(batch.session, submission.operation_id, batch.fingerprint):
            return earlier, True
        require_free_names(own_names)
        batch.after = dependencies.expand(submission.options.after, own_names)
        batch.after_any = dependencies.expand(submission.options.after_any, own_names)
        dependencies.refuse_cycle(batch.session, own_names, batch.after + batch.after_any)
        if batch.is_on_cluster:
            dependencies.refuse_work_of_the_host(batch.after + batch.after_any)
            store.place_on_cluster(batch.id)
        process.announce_change(batch.id)
        store.mark_open(batch.id)
        store.write_template(batch.id, submission.template)
        store.write_secrets(batch.id, submission.secrets)
        store.write(batch)
    return batch, False


def require_free_names(wanted: set[str], but_batch: str | None = None) -> None:
    """Raise if a live job, or an entry that has not ended, has one of these names."""
    for job in registry.unfinished():
        if job.session not in wanted:
            continue
        # A worker that has failed may still be at its prompt. Its next attempt stops it.
        is_earlier_attempt = (origin := entries.origin_of(job)) and origin[0] == but_batch
        if not is_earlier_attempt and (verdict := state.judge(job)).is_live:
            raise name_in_use(job.session, verdict.state)
    prefixes = {name[:end] for name in wanted for end in _ends_of_words(name)}
    related = [
        batch_id
        for batch_id in store.open_ids()
        if batch_id != but_batch and registry.session_of(batch_id) in prefixes
    ]
    for batch in map(progress.catch_up, store.readable(related)):
        if batch.is_open and batch.session in wanted:
            raise name_in_use(batch.session, "queued")
        for name, letter in zip(batch.names(), batch.states, strict=True):
            if name in wanted and letter in (batches.QUEUED, batches.RUNNING):
                raise name_in_use(name, "queued")


def name_in_use(name: str, its_state: str) -> OrcaError:
    return SESSION_IN_USE(
        f"{name} is the name of other work, whose state is {its_state}",
        f"Choose another name, or end it with: orca-ctl stop {name}",
    )


def _ends_of_words(name: str) -> list[int]:
    """Return where the name of a sweep that has `name` as a point could end, and its own end."""
    return [index for index, character in enumerate(f"{name}-") if character == "-"]


def _new_batch(submission: Submission, settings: NodeSettings) -> Batch:
    options = submission.options
    count = len(submission.labels) or options.point_count()
    if count > MAX_POINTS:
        raise TOO_LARGE(f"that makes {count:,} entries; the limit is {MAX_POINTS:,}")
    return Batch(
        id=registry.new_id(submission.session),
        kind=submission.kind,
        operation_ids=[submission.operation_id],
        fingerprint=submission.fingerprint,
        settings=settings,
        build_directory=build.DIRECTORY,
        submitted_at=time.time(),
        title=submission.title[:_TITLE_CHARS],
        is_sweep=bool(options.each or submission.labels),
        labels=list(submission.labels),
        priority=options.priority or 0,
        retries=options.retries or 0,
        gpus=submission.gpus,
        is_on_cluster=submission.is_on_cluster,
        states=batches.QUEUED * count,
    )
