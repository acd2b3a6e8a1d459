"""A spawn on the node. The admission lock covers the gates and the lease; the slow part follows."""

import hashlib
import time
from contextlib import suppress

from node_agent.jobs import launch
from node_agent.jobs.registry import Job
from node_agent.protocol import dispatch
from node_agent.protocol.dispatch import Spawn, Spawned
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.repos import remote_branch
from node_agent.protocol.spawn_options import SpawnOptions, check_spawn
from node_agent.system.config import policy
from node_agent.system.context import Context
from node_agent.workers import furnish, orca_app, record, repeats, roster
from node_agent.workers.admission import authority, capacity, leases, memory
from node_agent.workers.admission.lease_files import LeaseFiles
from node_agent.workers.agents import backends, command_forms, identity, start
from node_agent.workers.agents.plan import PLAN_FILE, Plan, Workspace
from node_agent.workers.repos import base, clones, git_hooks, supplies, worktrees
from node_agent.workers.repos.login_git import LoginGit
from node_agent.workers.repos.populate import Population
from node_agent.workers.roster import Worker


def spawn(request: Spawn, context: Context) -> Spawned:
    if policy.backend_named(request.options.backend) != request.options.backend:
        raise USAGE(f"{request.options.backend!r} is not a backend's own name")
    check_spawn(request.session, request.options)
    if earlier := repeats.find(request.session, request.spawn_id, request.operation_id):
        return repeats.describe(earlier, context)
    steps = _Steps(request, context)
    try:
        job, repeated = launch.launch(
            request.session, request.operation_id, request.spawn_id, steps, context.settings, undo
        )
    except _AlreadyMadeError as made:
        job, repeated = made.job, True
    if not repeated:
        # The worker runs, and is counted from its job, whatever becomes of the file.
        with suppress(OSError, OrcaError):
            steps.files.activate(job.id, steps.journal)
        orca_app.open_terminal(job, steps.journal, context)
    start.await_delivery(job, request.delivery_seconds)
    return repeats.describe(Worker(job), context, repeated=repeated)


def undo(job: Job) -> None:
    """Take back whatever a spawn that never started its worker had made. Safe to repeat."""
    if made := record.read(job):
        if made.resumes is None:
            worktrees.undo(made.worktree)
        leases.release(made)


class _AlreadyMadeError(Exception):
    """The same spawn, sent at the same time by another controller, has started and ended."""

    def __init__(self, job: Job) -> None:
        self.job = job


class _Steps:
    """Constructing it passes every gate that needs no lock."""

    journal: record.WorkerRecord

    def __init__(self, request: Spawn, context: Context) -> None:
        self.request = request
        self.context = context
        self.clone = clones.open_clone(request.repo, context)
        self.files = LeaseFiles(self.clone.common_dir, context.settings.tmux)
        self.previous = roster.named(request.session) if request.options.resume else None
        if not (request.options.resume or request.base_fetched):
            base.require_base(self.clone, request.repo, context)
        self.login_git = LoginGit(context, request.options.remote_env)
        pm = request.pm_checkout
        self.warnings = [*pm.left_out] if pm else []
        if not request.options.resume:
            self.warnings += supplies.gather(self.clone, request.repo, pm, self.login_git, context)
        authority.authorise(request, context.settings)
        self.options = _as_before(request.options, self.previous)
        identity.check(self.options.backend, command_forms.plain(self.options))
        self.task = command_forms.task(self.options, request.options.prompt)
        start.check(self.options, self.task, context)
        self.provider = dispatch.provider_of(self.options.backend, self.options.api_provider)
        self.limits = leases.Limits(context.settings)
        self.limits.quota.check(self.provider)
        self.budget = memory.budget(request, self.limits.concurrency.worker_memory_bytes)

    def admit(self, job: Job) -> launch.AdmittedJob:
        request, node = self.request, self.context.settings.name
        self.previous = roster.named(request.session)
        worktree = self._resumed_worktree() if request.options.resume else self._new_worktree(job)
        workers = roster.live()
        if request.active_session_cap is not None:
            by_hand, cap = request.hand_started_sessions, request.active_session_cap
            capacity.require_session_room(node, by_hand, workers, cap)
        memory.require_room(self.budget, workers, node)
        with self.files.locked():
            holders = leases.holders(workers, [self.files], tidy=True)
            self.limits.require_room(holders, self.provider, self.options.backend)
            self.journal = self._new_record(worktree)
            record.write(job, self.journal)
            self.files.take(job.id, self.journal, self.limits.limit(self.options.backend))
        return launch.AdmittedJob(workdir=worktree.path, title=self.options.backend)

    def prepare(self, job: Job) -> None:
        worktree = self.journal.worktree
        if self.previous is None:
            self._make_worktree(worktree)
            record.write_warnings(job, self.warnings)
        worktrees.check_isolation(worktree, at_base=self.previous is None)
        furnish.write_metadata(self.journal, self.options)
        workspace = Workspace(
            worktree=worktree.path,
            main_checkout=worktree.root,
            git_common_dir=worktree.common_dir,
            branch=worktree.branch,
            base_branch=worktree.base_ref.partition("/")[2],
            has_origin=worktree.base_ref.startswith("origin/"),
        )
        previous = self.previous.job if self.previous else None
        start.prepare(job, self.options, self.task, workspace, self.context, previous)

    def _make_worktree(self, worktree: worktrees.Worktree) -> None:
        """Check the base out, with the setup command before whatever may depend on it."""
        request, variables = self.request, self.options.remote_env
        self.login_git.job_id = worktree.job_id
        worktrees.create(worktree)
        population = Population(self.clone, worktree.path, self.login_git, request.pm_checkout)
        population.before_setup(worktree.base_sha)
        if request.setup_command:
            furnish.run_setup(request.setup_command, worktree, variables, self.context)
            # The steps below would otherwise run in whatever repository the command left here.
            worktrees.check_isolation(worktree)
        self.warnings += population.after_setup()
        self.warnings += git_hooks.run_post_checkout(
            worktree.path,
            worktree.base_sha,
            self.context,
            job_id=worktree.job_id,
            variables=variables,
            pm=request.pm_checkout,
        )

    def _new_worktree(self, job: Job) -> worktrees.Worktree:
        request, node = self.request, self.context.settings.name
        if self.previous:
            if self.previous.record and self.previous.record.spawn_id == request.spawn_id:
                raise _AlreadyMadeError(self.previous.job)
            raise repeats.name_taken(self.previous, node)
        return worktrees.plan(
            self.clone,
            branch=remote_branch(node, request.options.branch),
            base_ref=request.repo.base_ref,
            base_sha=request.repo.base_sha,
            session=request.session,
            job_id=job.id,
        )

    def _resumed_worktree(self) -> worktrees.Worktree:
        session, branch = self.request.session, self.request.options.branch
        if self.previous is None:
            raise dispatch.NOTHING_TO_RESUME(
                f"{self.context.settings.name} has no worker {session}, or it was cleaned up",
                "Spawn it without --resume.",
            )
        before = record.require(self.previous.job)
        if (before.branch, before.worktree.common_dir) != (branch, self.clone.common_dir):
            raise dispatch.NOTHING_TO_RESUME(
                f"{session} worked on {before.branch} in {before.worktree.root}, "
                f"not on {branch} in {self.clone.root}",
                "Resume it from that repository, with that --branch.",
            )
        return before.worktree

    def _new_record(self, worktree: worktrees.Worktree) -> record.WorkerRecord:
        request = self.request
        return record.WorkerRecord(
            session=request.session,
            spawn_id=request.spawn_id,
            admitted_at=time.time(),
            node=self.context.settings.name,
            backend=self.options.backend,
            provider=self.provider,
            model=self.options.model,
            one_shot=backends.of(self.options).is_one_shot,
            branch=request.options.branch,
            worktree=worktree,
            verify_cmds=self.options.verify_cmds,
            memory_budget=self.budget,
            receipt_sha256=hashlib.sha256(request.receipt).hexdigest() if request.receipt else None,
            resumes=self.previous.job.id if self.previous else None,
        )


def _as_before(options: SpawnOptions, previous: Worker | None) -> SpawnOptions:
    """A resumed worker keeps each choice that is not made anew; above all, whose key it uses."""
    plan = previous.job.read(PLAN_FILE, Plan) if previous else None
    return plan.options_for_resume(options) if plan else options
