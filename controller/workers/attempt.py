"""One try of a spawn. It takes one channel and two calls: the preflight, then the spawn."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from msgspec import convert
from msgspec.structs import replace

from controller import config, repository
from controller.link.background import in_background
from controller.link.connection import Connection
from controller.nodes import probe
from controller.repository import pm_checkout, start_refs
from controller.repository.copy_list import CopyList
from controller.repository.supplier import Supplier
from controller.state import ledger
from controller.state.ledger import LedgerEntry, PmNote, PromptNote
from controller.state.operation_ids import has_expired, repeating
from controller.workers import reservation, script_workers, start_point
from controller.workers.order import Authority, Order, check_node
from controller.workers.settling import WorkerListing
from node_agent.protocol import digests, dispatch, identity
from node_agent.protocol.config import SandboxSettings
from node_agent.protocol.dispatch import (
    Preflight,
    PreflightReply,
    Probe,
    ProbeReport,
    Refusal,
    Spawn,
    Spawned,
)
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.repos import (
    GIT_FETCH_FAILED,
    Repo,
    remote_branch,
)
from node_agent.protocol.trees import CopiedFile, PmCheckout


class Attempt:
    def __init__(
        self, connection: Connection, order: Order, project: repository.Repository, chosen_id: str
    ) -> None:
        self.connection = connection
        self.order = order
        self.project = project
        self.name = connection.endpoint.name
        self.node = config.entry(self.name)
        self.spawn_id = self._identify()
        self.earlier = self._earlier_entry()
        self.unanswered = self.earlier if self.earlier and self.earlier.is_unsettled else None
        self.operation_id = chosen_id
        if self.unanswered and not has_expired(self.unanswered.updated_at):
            self.operation_id = self.unanswered.operation_id or chosen_id
        self.entry = self._new_entry()
        self.copy_list = CopyList(project)
        self._described_early: Callable[[], tuple[Repo, PmCheckout]] | None = None
        # These are read only once the node has said that the spawn is not a repeat.
        self.start: start_point.StartPoint | None = None
        self.copied_files: list[CopiedFile] = []

    def run(self) -> Spawned:
        # A repeat must find its worker even if a gate would now refuse it, so its gates come after
        # the preflight. A new spawn passes the PM's gates first, without connecting.
        authority = None if self.earlier else self._pass_own_gates()
        guess = probe.likely_repo(self.project, self.node)
        fetched = self._start_fetch(guess)
        # While the node is being asked. A failure is raised only if the spawn is then sent.
        if not (self.order.options.resume or self._chooses_start()):
            self._described_early = in_background(lambda: (fetched(), self._describe(fetched())))
        unsettled = (entry.session for entry in ledger.entries(self.name) if entry.is_unsettled)
        sessions = [*self._sessions(), *unsettled]
        asked_at = time.time()
        preflight = self._preflight(guess, sessions)
        if preflight.earlier:
            self._confirm_earlier(preflight.earlier)
            return preflight.earlier
        assert preflight.report is not None
        report = probe.with_clock_checked(preflight.report)
        authority = authority or self._pass_own_gates()
        with self._reserved(WorkerListing(preflight.workers, sessions, asked_at), preflight):
            repo = fetched()
            _raise_gaps(self._refusing_gaps(report), report, repo)
            spawned = self._submit(repo, authority, preflight, report)
            try:
                self._confirm(spawned)
            except (OSError, OrcaError) as error:
                self.connection.notify(f"warning: the ledger still says pending: {error}")
        return spawned

    def _sessions(self) -> list[str]:
        return [self.order.session]

    def _refusing_gaps(self, report: ProbeReport) -> list[Refusal]:
        return report.gaps

    def _reserved(
        self, listing: WorkerListing, preflight: PreflightReply
    ) -> AbstractContextManager[object]:
        busy = [*preflight.busy, *script_workers.unfinished(self.connection)]
        return reservation.reserved(self.entry, self.node.max_workers, listing, busy)

    def _confirm(self, spawned: Spawned) -> None:
        reservation.confirm(self.entry, spawned)

    def _confirm_earlier(self, spawned: Spawned) -> None:
        reservation.confirm(self.earlier or self.entry, spawned)

    def _identify(self) -> str:
        return identity.spawn_id(self.project.key, self.order.session, self.order.given)

    def _earlier_entry(self) -> LedgerEntry | None:
        return reservation.earlier_entry(self.order.session, self.name, self.spawn_id)

    def _submit(
        self, repo: Repo, authority: Authority, preflight: PreflightReply, report: ProbeReport
    ) -> Spawned:
        early = self._described_early() if self._described_early else None
        with self._read_checkout():
            repo.chosen_sha = self.start.sha if self.start else None

            def send(at: Repo) -> Spawned:
                # A second fetch may have brought another base, and other tags.
                described = early[1] if early and early[0] is at else None
                return self._send(at, described, authority, preflight, report)

            return self.project.with_base(self.connection, repo, send)

    def _read_checkout(self) -> AbstractContextManager[object]:
        """Read the files to copy and choose the first commit. Return what keeps that commit."""
        if not self.order.options.resume:
            self.copied_files = self.copy_list.read()
            self.start = start_point.choose(self.project, self.order.options, self.copy_list.paths)
        return self._keep_start(self.start.sha) if self.start else nullcontext()

    def _keep_start(self, sha: str) -> AbstractContextManager[object]:
        return start_refs.kept(self.project.git, self.name, self.order.session, sha)

    def _pass_own_gates(self) -> Authority:
        authority = Authority(self.order)
        self.entry.pm_harness = authority.chain[0]
        check_node(self.name, self.node, self.order.options.backend)
        reservation.refuse_name_used_elsewhere(self.entry)
        return authority

    def _start_fetch(self, guess: Repo | None) -> Callable[[], Repo]:
        if guess and self.order.options.resume:  # It has its worktree, and needs no base.
            return lambda: guess
        if guess and self._chooses_start() and (known := self.project.with_last_fetched_tip(guess)):
            return lambda: known
        return probe.fetch_in_background(self.project, self.name, self.node)

    def _chooses_start(self) -> bool:
        """Return whether the first commit comes from the PM, so that origin need not answer."""
        return self.order.options.dirty or self.order.options.start_from is not None

    def _preflight(self, guess: Repo | None, sessions: list[str]) -> PreflightReply:
        repo = None if self.order.options.resume else guess
        if repo and self._chooses_start():
            repo = replace(repo, git_source="pm")  # The probe then fetches nothing.
        request = Preflight(
            operation_id=self.operation_id,
            spawn_id=self.spawn_id,
            session=self.order.session,
            resume=self.order.options.resume,
            is_queued=self.order.options.is_queued(),
            probe=Probe(limits=probe.limits(self.node), repo=repo),
            sessions=sessions,
        )
        with repeating(self.name, unanswered=bool(self.unanswered), effect="started the worker"):
            return probe.ask(self.connection, request)

    def _describe(self, repo: Repo) -> PmCheckout:
        checkout = pm_checkout.describe(self.project)
        checkout.left_out = (
            self.start.warnings
            if self.start
            else pm_checkout.left_out(self.project, repo, self.copy_list.paths)
        )
        return checkout

    def _send(
        self,
        repo: Repo,
        described: PmCheckout | None,
        authority: Authority,
        preflight: PreflightReply,
        report: ProbeReport,
    ) -> Spawned:
        """Send the spawn, and again after sending whatever the node lacks for the worker's tree."""
        if self.order.options.resume:
            return self._call(repo, None, authority, preflight, report)
        described = described or self._describe(repo)
        left_out = self.copy_list.warnings + described.left_out
        checkout = replace(described, left_out=left_out, answers={})
        return Supplier(self.connection, self.project, repo).until_complete(
            checkout, lambda: self._call(repo, checkout, authority, preflight, report)
        )

    def _call(
        self,
        repo: Repo,
        checkout: PmCheckout | None,
        authority: Authority,
        preflight: PreflightReply,
        report: ProbeReport,
    ) -> Spawned:
        request = self._request(repo, checkout, report)
        request.receipt = authority.issue_receipt(
            self.name, preflight.max_receipt_ttl_seconds, report.clock_skew_seconds or 0
        )
        return self.connection.call(request)

    def _request(self, repo: Repo, checkout: PmCheckout | None, report: ProbeReport) -> Spawn:
        order = self.order
        options = order.options.for_node()
        if self.start:
            # The agent is told what its commit holds: another worker's may have a snapshot in it.
            options.start_from = options.start_from or "HEAD"
            options.dirty = self.start.has_snapshot
            options.sandbox |= self.start.needs_sandbox
        return Spawn(
            operation_id=self.operation_id,
            spawn_id=self.spawn_id,
            session=order.session,
            options=options,
            repo=repo,
            pm_checkout=checkout,
            base_fetched=(report.base_branch, report.base_sha) == (repo.base_branch, repo.base_sha),
            setup_command=self.project.setup_command(self.node),
            copied_files=self.copied_files,
            active_session_cap=self.node.active_session_cap,
            hand_started_sessions=report.hand_started_sessions or 0,
            memory_budget=os.environ.get(dispatch.MEMORY_BUDGET_VARIABLE),
            limits=probe.limits(self.node),
            max_workers=self.node.max_workers,
            sandbox_settings=convert(config.defaults(), SandboxSettings, from_attributes=True),
        )

    def _new_entry(self) -> LedgerEntry:
        order = self.order
        digest = digests.sha256(order.options.prompt.encode()) if order.options.prompt else None
        return LedgerEntry(
            node=self.name,
            session=order.session,
            branch=order.options.branch,
            remote_branch=remote_branch(self.name, order.options.branch),
            worker_backend=order.options.backend,
            pm=PmNote(trust_preinstalled=order.options.trust_worktree),
            prompt=PromptNote(sha256=digest),
            spawned_at_epoch=int(time.time()),
            state="pending",
            project=self.project.root,
            common_dir=self.project.common_dir,
            spawn_id=self.spawn_id,
            operation_id=self.operation_id,
            resumed=order.options.resume,
        )


def _raise_gaps(gaps: list[Refusal], report: ProbeReport, repo: Repo) -> None:
    if report.base_branch != repo.base_branch:  # The node was asked to fetch the wrong branch.
        gaps = [gap for gap in gaps if gap.code != GIT_FETCH_FAILED.name]
    if gaps:
        error = gaps[0].as_error(gaps=gaps)
        error.message = "; ".join(gap.message for gap in gaps)
        error.hint = "\n".join(dict.fromkeys(gap.hint for gap in gaps))
        raise error
