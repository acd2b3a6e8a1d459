"""A spawn on the node, in three steps.

1. `authorise` consumes the receipt and gets all that only the PM can supply.
2. `Admission` checks the node's limits and takes a lease, under the admission lock.
3. `starting` makes the worktree after that lock is released, and then the agent starts.

Only the first needs the controller. Its result can be stored and given to `admit_and_start` later.
"""

from collections.abc import Callable
from contextlib import suppress

from node_agent.jobs import launch
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import LocalRunner
from node_agent.protocol.dispatch import Spawn, Spawned
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.spawn_options import check_spawn
from node_agent.system.config import added_backends
from node_agent.system.context import Context
from node_agent.workers import orca_app, record, repeats
from node_agent.workers.admission import leases
from node_agent.workers.agents.start import await_delivery
from node_agent.workers.listing import Worker
from node_agent.workers.repos import worktrees
from node_agent.workers.results import checks
from node_agent.workers.sandbox import confinement
from node_agent.workers.spawn import starting
from node_agent.workers.spawn.admitting import Admission, AlreadySpawnedError
from node_agent.workers.spawn.authorising import AuthorisedSpawn, authorise
from node_agent.workers.spawn.source import CloneSource

# It runs under the admission lock, and refuses the spawn by raising.
Gate = Callable[[], None]


def spawn(request: Spawn, context: Context, gate: Gate = lambda: None) -> Spawned:
    """Take all three steps now, or return the worker that the same spawn started before."""
    check_spawn(request.session, request.options)
    if earlier := repeats.find(request.session, request.spawn_id, request.operation_id):
        return repeats.describe(earlier, context)
    added_backends.spec_of(request.options.backend, context.settings)
    source = CloneSource(request, context)
    return admit_and_start(authorise(request, source, context), source, context, gate)


def admit_and_start(
    authorised: AuthorisedSpawn,
    source: CloneSource,
    context: Context,
    gate: Gate = lambda: None,
    runner: LocalRunner | None = None,
) -> Spawned:
    """Take the second and third steps. A refusal leaves nothing behind, so it can be retried."""
    request = authorised.request
    steps = _Steps(authorised, source, context, gate)
    try:
        job, repeated = launch.launch(
            request.session,
            request.operation_id,
            request.spawn_id,
            steps,
            context.settings,
            undo,
            runner,
        )
    except AlreadySpawnedError as made:
        job, repeated = made.job, True
    if not repeated:
        # The worker runs, and is counted from its job, even if the lease file cannot be updated.
        with suppress(OSError, OrcaError):
            steps.admission.lease_files.activate(job.id, steps.admitted)
        orca_app.open_terminal(job, steps.admitted, context)
    await_delivery(job, request.delivery_seconds)
    return repeats.describe(Worker(job), context, repeated=repeated)


def undo(job: Job) -> None:
    """Remove whatever a spawn that never started its worker had made. Safe to repeat."""
    if made := record.read(job):
        if made.resumes is None:
            worktrees.undo(made.worktree)
            confinement.remove(made.worktree.job_id)
        leases.release(made)


class _Steps:
    """The second and third steps, in the form that `launch` runs exactly once for any job."""

    admitted: record.WorkerRecord

    def __init__(
        self, authorised: AuthorisedSpawn, source: CloneSource, context: Context, gate: Gate
    ) -> None:
        self._gate = gate
        self._authorised = authorised
        self._source = source
        self._context = context
        self.admission = Admission(authorised, source.clone, context.settings)

    def admit(self, job: Job) -> launch.AdmittedJob:
        self._gate()
        self.admitted = self.admission.admit(job)
        return launch.AdmittedJob(
            workdir=self.admitted.worktree.path,
            title=self.admitted.backend,
            time_limit_seconds=self._authorised.request.options.time_limit_seconds(),
        )

    def prepare(self, job: Job) -> None:
        previous = self.admission.previous.job if self.admission.previous else None
        self.admission.confine(self.admitted.worktree)
        starting.prepare(
            job, self._authorised, self.admitted, previous, self._source, self._context
        )
        request = self._authorised.request
        if request.options.verify_cmds:
            plan = checks.Checks(
                settings=self._context.settings,
                setup_command=request.setup_command,
                max_fix_rounds=request.options.fix_rounds or 0,
                limits=request.limits,
                max_workers=request.max_workers,
            )
            checks.write(job, plan)
