"""What the queue has to do with `spawn`: taking a queued one, and holding back a direct one."""

from contextlib import suppress

from msgspec import structs

from node_agent.jobs import registry
from node_agent.protocol import spawn_points
from node_agent.protocol.dispatch import LEASES_TAKEN, QueueSpawn, Spawn, provider_of
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import LaunchOptions
from node_agent.protocol.quota import QUOTA_CODES
from node_agent.protocol.repos import remote_branch
from node_agent.protocol.spawn_options import check_spawn
from node_agent.protocol.spawn_points import Point
from node_agent.queue import batches, dependencies, spawn_starts, spawns, store, submitting
from node_agent.queue.batches import Batch
from node_agent.queue.entries import Entry
from node_agent.system import config
from node_agent.system.config import added_backends
from node_agent.system.context import Context
from node_agent.system.tools.git import NO_HOOKS, Checkout, Git
from node_agent.workers import listing, repeats
from node_agent.workers.admission import leases, memory
from node_agent.workers.listing import Worker
from node_agent.workers.repos import worktrees
from node_agent.workers.spawn.authorising import AuthorisedSpawn, authorise
from node_agent.workers.spawn.source import CloneSource


def enqueue(request: QueueSpawn, context: Context) -> tuple[Batch, bool]:
    """Queue a spawn. Return its batch, and whether an earlier try had already queued it."""
    batch, repeated = _store(request, context)
    if batch.is_on_cluster:
        from node_agent.queue.slurm import launching

        stored = spawns.read(batch.id)
        try:
            batch = launching.submit(batch.id)
        except OrcaError:
            if store.read(batch.id) is None:  # Slurm refused it.
                Git(stored.root)(*NO_HOOKS, "update-ref", "-d", stored.base_ref)
            raise
    return batch, repeated


def _store(request: QueueSpawn, context: Context) -> tuple[Batch, bool]:
    spawn = request.spawn
    check_spawn(spawn.session, spawn.options)
    points = spawn_points.points(spawn.options, list(request.tasks))
    spawn_points.check(spawn.session, spawn.options, points)
    resume = spawn.options.resume  # Only a cluster queues one.
    if earlier := find_repeat(spawn.session, spawn.spawn_id, spawn.operation_id, resume=resume):
        return earlier, True
    if on_cluster := config.uses_slurm(context.settings):
        from node_agent.queue.slurm import launching

        launching.prepare(LaunchOptions(), context.settings)
        spawn.active_session_cap = None  # It is about one machine.
    source = CloneSource(spawn, context)
    if not resume:
        _refuse_taken_names(spawn, points, source.clone, context)
    elif listing.named(spawn.session) is None:
        raise repeats.nothing_to_resume(spawn.session, context.settings.name)
    authorised = _authorise_each_backend(request, points, source, context)
    first = next(iter(authorised.values()))
    # The node's own config may have asked for a sandbox.
    spawn.options = structs.replace(spawn.options, sandbox=first.request.options.sandbox)
    if resume:
        spawn.options = first.request.options
    stored = spawns.StoredSpawn(
        spawn=spawn,
        tasks=request.tasks,
        from_worker=request.from_worker,
        harness_chain=first.harness_chain,
        receipts={backend: one.receipt_sha256 for backend, one in authorised.items()},
        warnings=first.warnings,
        root=source.clone.root,
        common_dir=source.clone.common_dir,
        base_ref=f"refs/orca/queue/{registry.new_id(spawn.session)}",
    )
    submission = submitting.Submission(
        kind="worker",
        session=spawn.session,
        operation_id=spawn.operation_id,
        fingerprint=spawn.spawn_id,
        title=", ".join(authorised),
        options=spawn.options,
        template=spawns.template_of(stored),
        secrets=spawns.secrets_of(spawn),
        is_on_cluster=on_cluster,
        labels=[point.label for point in points] if request.tasks else (),
    )
    git = source.clone.git
    if not resume:
        git.keep(stored.base_ref, spawn.repo.start_sha)
    try:
        batch, repeated = submitting.submit(submission, context.settings)
    except OrcaError:
        git(*NO_HOOKS, "update-ref", "-d", stored.base_ref)
        raise
    if repeated:
        git(*NO_HOOKS, "update-ref", "-d", stored.base_ref)
    return batch, repeated


def find_repeat(session: str, spawn_id: str, operation_id: str, *, resume: bool) -> Batch | None:
    """Return the batch of the same spawn, for as long as any of its workers waits or is there."""
    if batch := submitting.find_repeat(session, operation_id, spawn_id):
        return batch
    if resume:  # The same words resume a worker again, each time after it has ended.
        return None
    for batch in store.readable(store.ids_named(session)[:1]):
        if batch.fingerprint == spawn_id:
            prefix = batch.operation_id(0).rsplit(".", 2)[0]
            workers = _workers_among(set(batch.names()))
            if any(worker.job.record.operation_id.startswith(prefix) for worker in workers):
                return batch
    return None


def admit_direct(request: Spawn, context: Context) -> None:
    """Refuse a spawn that would take a waiting entry's name, or the lease that it is due."""
    submitting.require_free_names({request.session})
    backend = request.options.backend
    provider = provider_of(backend, request.options.api_provider)
    holders = leases.holders(listing.live(), [])
    room = leases.LeaseLimits(context.settings).room(holders, provider, backend)
    if room.limit - room.held != 1:
        return
    for batch in store.open_batches():
        if _could_start_with(batch, provider):
            raise LEASES_TAKEN(
                f"the last lease of {provider} is being kept for {batch.session}, "
                "which is in the queue",
                f"Join the queue with --enqueue, or go ahead with --priority {batch.priority + 1}.",
            )


def _could_start_with(batch: Batch, provider: str) -> bool:
    point = batch.states.find(batches.QUEUED)
    if batch.kind != "worker" or point < 0 or batch.is_paused or dependencies.drop_met(batch):
        return False
    with suppress(OrcaError):
        return spawn_starts.require_room(Entry(batch, point)).provider == provider
    return False


def _workers_among(names: set[str]) -> list[Worker]:
    used = {job.session for job in registry.current()}
    used.update(registry.archived_sessions())
    return list(filter(None, map(listing.named, sorted(names & used))))


def _refuse_taken_names(
    spawn: Spawn, points: list[Point], clone: Checkout, context: Context
) -> None:
    node = context.settings.name
    for worker in _workers_among({spawn.session, *(one.name(spawn.session) for one in points)}):
        raise repeats.name_taken(worker, node)
    branches = [remote_branch(node, point.name(spawn.options.branch)) for point in points]
    worktrees.check_branch_name(clone, branches[0])
    worktrees.refuse_taken_branches(clone.git, branches, clone.common_dir)


def _authorise_each_backend(
    request: QueueSpawn, points: list[Point], source: CloneSource, context: Context
) -> dict[str, AuthorisedSpawn]:
    """Consume the receipts, and check that the first worker of each backend could start."""
    spawn, limits = request.spawn, leases.LeaseLimits(context.settings)
    memory.budget(spawn, 0)
    authorised: dict[str, AuthorisedSpawn] = {}
    for point in points:
        backend = point.backend(spawn.options)
        if backend in authorised:
            continue
        added_backends.spec_of(backend, context.settings)
        try:
            limits.quota.check(provider_of(backend, spawn.options.api_provider))
        except OrcaError as error:
            if not any(code.matches(error) for code in QUOTA_CODES):
                raise
        # A receipt names the spawn's own session and branch, which stand for all its workers.
        options = point.options(spawn.options, request.tasks)
        one = structs.replace(
            spawn,
            options=structs.replace(options, branch=spawn.options.branch),
            receipt=request.receipts.get(backend, spawn.receipt),
            base_fetched=spawn.base_fetched or bool(authorised),
        )
        authorised[backend] = authorise(one, source, context)
    return authorised
