"""A spawn's second step: checking the node's limits, and reserving a lease and a worktree."""

import time

from node_agent.jobs.registry import Job
from node_agent.protocol import dispatch
from node_agent.protocol.errors import USAGE
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.repos import remote_branch
from node_agent.system.tools.git import Checkout
from node_agent.workers import listing, record, repeats
from node_agent.workers.admission import authority, capacity, leases, memory
from node_agent.workers.admission.lease_files import LeaseFiles
from node_agent.workers.agents import backends
from node_agent.workers.listing import Worker
from node_agent.workers.repos import worktrees
from node_agent.workers.sandbox import confinement
from node_agent.workers.spawn import confining
from node_agent.workers.spawn.authorising import AuthorisedSpawn


class AlreadySpawnedError(Exception):
    """The same spawn, sent at the same time by another controller, has started and ended."""

    def __init__(self, job: Job) -> None:
        self.job = job


class Admission:
    """Constructing it makes the checks that need no lock; `admit` makes the others."""

    def __init__(
        self, authorised: AuthorisedSpawn, clone: Checkout, settings: NodeSettings
    ) -> None:
        self.request = request = authorised.request
        self.options = options = request.options
        self.receipt_sha256 = authorised.receipt_sha256
        self.clone = clone
        self.node = settings.name
        self.lease_files = LeaseFiles(clone.common_dir, settings.tmux)
        # The worker that a resume follows, once `admit` has found it.
        self.previous: Worker | None = None
        # The policy may have changed since the spawn was authorised.
        authority.rules(settings).check(authorised.harness_chain, options.backend)
        self._is_one_shot = backends.for_spawn(options, settings).is_one_shot
        self._sandbox = confining.check(request, clone, settings)
        self.provider = dispatch.provider_of(options.backend, options.api_provider)
        self.limits = leases.LeaseLimits(settings)
        self.limits.quota.check(self.provider)
        self.budget = memory.budget(request, self.limits.concurrency.worker_memory_bytes)

    def admit(self, job: Job) -> record.WorkerRecord:
        """Refuse, or write the worker's record and take its lease. Hold the admission lock."""
        request, backend = self.request, self.options.backend
        self.previous = listing.named(request.session)
        worktree = self._resumed_worktree() if self.options.resume else self._new_worktree(job)
        workers = listing.live()
        if request.active_session_cap is not None:
            by_hand, cap = request.hand_started_sessions, request.active_session_cap
            capacity.require_session_room(self.node, by_hand, workers, cap)
        memory.require_room(self.budget, workers, self.node)
        with self.lease_files.locked():
            holders = leases.holders(workers, [self.lease_files], tidy=True)
            self.limits.require_room(holders, self.provider, backend)
            admitted = self._new_record(worktree)
            record.write(job, admitted)
            self.lease_files.take(job.id, admitted, self.limits.limit(backend))
        return admitted

    def confine(self, worktree: worktrees.Worktree) -> None:
        """Record the worker's sandbox, if it has one. A resume gets today's settings."""
        if self._sandbox:
            variables = self.options.remote_env
            confined = self._sandbox.plan(worktree.job_id, worktree.path, variables)
            confined.writable = [worktree.git_dir, *confined.writable]
            confinement.write(confined)

    def _new_worktree(self, job: Job) -> worktrees.Worktree:
        request, node = self.request, self.node
        if self.previous:
            if self.previous.record and self.previous.record.spawn_id == request.spawn_id:
                raise AlreadySpawnedError(self.previous.job)
            raise repeats.name_taken(self.previous, node)
        return worktrees.plan(
            self.clone,
            branch=remote_branch(node, request.options.branch),
            base_ref=request.repo.base_ref,
            base_sha=request.repo.start_sha,
            session=request.session,
            job_id=job.id,
            sandboxed=self.options.sandbox,
        )

    def _resumed_worktree(self) -> worktrees.Worktree:
        session, branch = self.request.session, self.request.options.branch
        if self.previous is None:
            raise repeats.nothing_to_resume(session, self.node)
        before = record.require(self.previous.job)
        if (before.branch, before.worktree.common_dir) != (branch, self.clone.common_dir):
            raise dispatch.NOTHING_TO_RESUME(
                f"{session} worked on {before.branch} in {before.worktree.root}, "
                f"not on {branch} in {self.clone.root}",
                "Resume it from that repository, with that --branch.",
            )
        if before.worktree.sandboxed and not self.options.sandbox:
            raise USAGE(f"{session} worked in a sandbox", "Resume it with --sandbox.")
        return before.worktree

    def _new_record(self, worktree: worktrees.Worktree) -> record.WorkerRecord:
        request = self.request
        return record.WorkerRecord(
            session=request.session,
            spawn_id=request.spawn_id,
            admitted_at=time.time(),
            node=self.node,
            backend=self.options.backend,
            provider=self.provider,
            model=self.options.model,
            one_shot=self._is_one_shot,
            branch=request.options.branch,
            worktree=worktree,
            verify_cmds=self.options.verify_cmds,
            memory_budget=self.budget,
            receipt_sha256=self.receipt_sha256,
            resumes=self.previous.job.id if self.previous else None,
        )
