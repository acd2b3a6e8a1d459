"""Starting a queued worker, with no controller connected."""

from collections.abc import Sequence

from msgspec import structs

from node_agent.jobs import launch, lookup, stop
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import LocalRunner
from node_agent.protocol.dispatch import LeaseHolder, Spawn, provider_of
from node_agent.protocol.errors import NOT_FOUND, Exit, OrcaError
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS
from node_agent.protocol.queue import CANNOT_RETRY
from node_agent.protocol.quota import QUOTA_CODES
from node_agent.queue import entries, spawns
from node_agent.queue.entries import Entry
from node_agent.system.context import Context, NoPeer
from node_agent.workers import listing, status
from node_agent.workers.admission import gates, leases, memory
from node_agent.workers.agents.plan import read_plan
from node_agent.workers.listing import Worker
from node_agent.workers.repos import cleanups, importing, supplies
from node_agent.workers.results import work
from node_agent.workers.spawn import admit_and_start
from node_agent.workers.spawn.authorising import AuthorisedSpawn, check_agent
from node_agent.workers.spawn.source import CloneSource


def require_room(entry: Entry, pending: Sequence[LeaseHolder] = ()) -> gates.Demand:
    """Raise if a gate would refuse the entry now. Return what it would take."""
    demand = demand_of(entry)
    # An earlier attempt that still lives is stopped to make room for this one.
    others = [worker for worker in listing.live() if worker.job.session != entry.session]
    gates.require_room(demand, others, entry.batch.settings, pending)
    return demand


def demand_of(entry: Entry) -> gates.Demand:
    stored, request = spawns.read(entry.batch.id), spawns.of_entry(entry)
    settings = entry.batch.settings
    usual_budget = leases.LeaseLimits(settings).concurrency.worker_memory_bytes
    return gates.Demand(
        backend=request.options.backend,
        provider=provider_of(request.options.backend, request.options.api_provider),
        memory_bytes=memory.budget(request, usual_budget),
        root=stored.root,
        common_dir=stored.common_dir,
        limits=request.limits,
        max_workers=request.max_workers,
    )


def start(entry: Entry, runner: LocalRunner | None = None) -> Job:
    """Start the entry's current attempt. A later one resumes the worker of the one before."""
    # Before any check that could fail now, although a killed predecessor has started it.
    if (job := entry.job()) and launch.has_started(job):
        return job
    try:
        return _start(entry, runner)
    except OrcaError as error:
        if any(code.matches(error) for code in QUOTA_CODES):
            error.exit_code = Exit.FULL  # So that the entry waits, and uses up no attempt.
        raise


def _start(entry: Entry, runner: LocalRunner | None) -> Job:
    stored, request = spawns.read(entry.batch.id), spawns.of_entry(entry)
    context = Context(entry.batch.settings, NoPeer())
    source, warnings = CloneSource(request, context), stored.warnings
    task = check_agent(request.options, context)
    if earlier := _earlier_attempt(entry, request):
        task = _after_failure(earlier)
        stop.stop(earlier.job, DEFAULT_GRACE_SECONDS)
        request = structs.replace(request, options=structs.replace(request.options, resume=True))
    elif request.options.resume:
        pass  # It has its worktree. Only a cluster queues a resume.
    elif stored.copies_files and not request.copied_files:
        raise CANNOT_RETRY("the files that were to be copied are no longer kept; spawn it again")
    elif stored.from_worker:
        request = _from_result_of(stored.from_worker, request, source)
        warnings = warnings + supplies.gather(
            source.clone, request.repo, None, source.login_git, context
        )
    authorised = AuthorisedSpawn(
        request=request,
        task=task,
        harness_chain=stored.harness_chain,
        receipt_sha256=stored.receipts.get(request.options.backend),
        warnings=warnings,
    )

    def gate() -> None:
        gates.require_fewer(listing.live(), request.max_workers, context.settings.name)

    started = admit_and_start(authorised, source, context, gate, runner)
    return lookup.require_ours(started.job_id, context.settings)


def _from_result_of(session: str, request: Spawn, source: CloneSource) -> Spawn:
    """Return the spawn with another worker's last commit as its first."""
    job, made = work.find_worker(session)
    worktree = made.worktree
    name = cleanups.last_tip(worktree) if cleanups.is_done(worktree) else importing.tip(worktree)
    tip = source.clone.git.commit(name) if name else None
    if tip is None:
        raise NOT_FOUND(f"{source.clone.root} no longer has the commits of {session}")
    options = structs.replace(
        request.options,
        # The user's uncommitted files are in its history if they were in the other's.
        dirty=read_plan(job).options.dirty,
        # It is about to run the other's code.
        sandbox=request.options.sandbox or worktree.sandboxed,
    )
    repo = structs.replace(request.repo, chosen_sha=tip)
    return structs.replace(request, repo=repo, options=options)


def _earlier_attempt(entry: Entry, request: Spawn) -> Worker | None:
    worker = listing.named(entry.session)
    if worker is None or worker.job.record.operation_id == request.operation_id:
        return None
    return worker if entries.origin_of(worker.job) == (entry.batch.id, entry.point) else None


def _after_failure(worker: Worker) -> str:
    """Return what a restarted agent is told besides its task, which it still has."""
    found = status.of(worker.job)
    if found.verify_failure:
        printed = f" It printed:\n\n{found.verify_output}" if found.verify_output else ""
        return (
            f"Your last attempt did not pass its check. Fix that: {found.verify_failure}.{printed}"
        )
    return ""
