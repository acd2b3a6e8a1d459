"""A spawn that goes into a node's queue. However many workers it has, it takes two calls."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from fnmatch import fnmatchcase

from msgspec import structs

from controller import repository
from controller.link.connection import Connection
from controller.repository import start_refs
from controller.state import ledger
from controller.state.ledger import LedgerEntry, PromptNote
from controller.workers import reservation, settling, task_files
from controller.workers.attempt import Attempt
from controller.workers.order import Authority, Order, check_node
from controller.workers.settling import WorkerListing
from node_agent.protocol import digests, identity, spawn_points
from node_agent.protocol.dispatch import PreflightReply, ProbeReport, QueueSpawn, Refusal, Spawned
from node_agent.protocol.errors import Exit
from node_agent.protocol.repos import Repo, remote_branch
from node_agent.protocol.spawn_points import Point
from node_agent.protocol.trees import PmCheckout


class QueuedAttempt(Attempt):
    """The node waits for room itself, so only the gates that waiting cannot pass refuse it here."""

    def __init__(
        self, connection: Connection, order: Order, project: repository.Repository, chosen_id: str
    ) -> None:
        options = order.options
        self.tasks = task_files.read(options.tasks) if options.tasks else {}
        self.points = spawn_points.points(options, list(self.tasks))
        spawn_points.check(order.session, options, self.points)
        super().__init__(connection, order, project, chosen_id)
        self.entries = [self._entry_of(point) for point in self.points]
        self.from_worker = self._worker_to_start_from()
        self._authorities: dict[str, Authority] = {}

    def _sessions(self) -> list[str]:
        return [entry.session for entry in self.entries]

    def _refusing_gaps(self, report: ProbeReport) -> list[Refusal]:
        return [gap for gap in report.gaps if gap.exit_code != Exit.FULL]

    def _reserved(
        self, listing: WorkerListing, preflight: PreflightReply
    ) -> AbstractContextManager[object]:
        return reservation.reserved_together(self.entries, listing)

    def _confirm(self, spawned: Spawned) -> None:
        reservation.confirm_together(self.entries, spawned)

    def _confirm_earlier(self, spawned: Spawned) -> None:
        settling.settle(self.connection)

    def _identify(self) -> str:
        """Return the spawn's id, which covers the tasks' texts and not where they were."""
        of_options = super()._identify()
        return identity.digest((of_options, self.tasks))[:32] if self.tasks else of_options

    def _earlier_entry(self) -> LedgerEntry | None:
        first = self.points[0]
        session, spawn_id = first.name(self.order.session), first.spawn_id(self.spawn_id)
        return reservation.earlier_entry(session, self.name, spawn_id)

    def _pass_own_gates(self) -> Authority:
        if not self._authorities:
            order = self.order
            for backend in dict.fromkeys(point.backend(order.options) for point in self.points):
                options = structs.replace(order.options, backend=backend)
                self._authorities[backend] = Authority(structs.replace(order, options=options))
                check_node(self.name, self.node, backend)
            for entry in self.entries:
                entry.pm_harness = self._authorities[entry.worker_backend].chain[0]
                reservation.refuse_name_used_elsewhere(entry)
        return next(iter(self._authorities.values()))

    def _chooses_start(self) -> bool:
        return super()._chooses_start() and not self.from_worker

    def _read_checkout(self) -> AbstractContextManager[object]:
        if self.from_worker:
            self.copied_files = self.copy_list.read()
            return nullcontext()
        return super()._read_checkout()

    def _keep_start(self, sha: str) -> AbstractContextManager[object]:
        with ExitStack() as kept:
            for entry in self.entries:
                kept.enter_context(start_refs.kept(self.project.git, self.name, entry.session, sha))
            return kept.pop_all()

    def _call(
        self,
        repo: Repo,
        checkout: PmCheckout | None,
        authority: Authority,
        preflight: PreflightReply,
        report: ProbeReport,
    ) -> Spawned:
        ttl, skew = preflight.max_receipt_ttl_seconds, report.clock_skew_seconds or 0
        request = QueueSpawn(
            spawn=self._request(repo, checkout, report),
            tasks=self.tasks,
            from_worker=self.from_worker,
            receipts={
                backend: one.issue_receipt(self.name, ttl, skew)
                for backend, one in self._authorities.items()
            },
        )
        return self.connection.call(request)

    def _worker_to_start_from(self) -> str | None:
        """Return the worker that `--from` names if this one comes after it, on the same node."""
        options = self.order.options
        name = options.start_from
        if name is None or options.dirty:
            return None
        other = ledger.entry_in(self.project.common_dir, self.name, name)
        names = [name, other.sweep or name] if other else []
        patterns = [*options.after, *options.after_any]
        return name if any(fnmatchcase(one, p) for one in names for p in patterns) else None

    def _entry_of(self, point: Point) -> LedgerEntry:
        options = point.options(self.order.options, self.tasks)
        digest = digests.sha256(options.prompt.encode()) if options.prompt else None
        return structs.replace(
            self._new_entry(),
            session=point.name(self.order.session),
            branch=options.branch,
            remote_branch=remote_branch(self.name, options.branch),
            worker_backend=options.backend,
            prompt=PromptNote(sha256=digest),
            spawn_id=point.spawn_id(self.spawn_id),
            queued=True,
            sweep=self.order.session if point.label else None,
        )
