"""Starting a worker: the probe that comes first, the spawn and their refusals."""

from typing import Any, Literal

from msgspec import Struct, field

from node_agent.protocol.agents import AgentActivity
from node_agent.protocol.config import SandboxSettings, Thresholds
from node_agent.protocol.errors import Code, Exit, OrcaError
from node_agent.protocol.frames import Request
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.repos import TRANSFER_SECONDS, Repo
from node_agent.protocol.sandbox import SandboxLevel
from node_agent.protocol.spawn_options import SpawnOptions
from node_agent.protocol.trees import CopiedFile, PmCheckout
from node_agent.protocol.workers import WorkerStatus

MAX_CLOCK_SKEW_SECONDS = 120
SETUP_SECONDS = 1800
# Stands for `Repo.base_sha` where no base is needed, or it is not known yet.
NO_SHA = "0" * 40
MEMORY_BUDGET_VARIABLE = "SPAWN_WORKER_MEM_BUDGET_BYTES"

POLICY_DENIED = Code("POLICY_DENIED", Exit.USAGE, "The policy does not let you spawn this backend.")
NO_AUTHORITY = Code(
    "NO_AUTHORITY",
    Exit.USAGE,
    "`orca-node spawn` was run neither with a receipt nor by a coding agent.",
)
BACKEND_NOT_ALLOWED = Code(
    "BACKEND_NOT_ALLOWED", Exit.USAGE, "The backend is not among the node's `allowed_backends`."
)
COMMAND_REFUSED = Code(
    "COMMAND_REFUSED", Exit.USAGE, "`--command` does more than start the declared backend."
)
SESSION_TAKEN = Code("SESSION_TAKEN", Exit.USAGE, "A different worker already has this name.")
NOTHING_TO_RESUME = Code(
    "NOTHING_TO_RESUME", Exit.USAGE, "`--resume` found no ended worker with its worktree."
)
NODE_DISABLED = Code("REMOTE_NODE_DISABLED", Exit.PRECONDITION, "The node is not enabled.")
CLOCK_SKEW = Code(
    "REMOTE_NODE_CLOCK_SKEW", Exit.PRECONDITION, "The two clocks are over 120 seconds apart."
)
SETUP_FAILED = Code("SETUP_FAILED", Exit.PRECONDITION, "`setup_command` failed in the worktree.")
CAPACITY_DENIED = Code(
    "REMOTE_NODE_CAPACITY_DENIED",
    Exit.FULL,
    "The node is too busy: its load, memory, disk or number of agents is past a limit.",
)
LEASES_TAKEN = Code(
    "PROVIDER_LEASES_TAKEN", Exit.FULL, "The provider already has as many workers as it may."
)
RATE_LIMITED = Code(
    "PROVIDER_RATE_LIMITED", Exit.FULL, "A worker of the provider is waiting out a rate limit."
)
NO_MEMORY = Code(
    "PARKED_FOR_MEMORY",
    Exit.FULL,
    "The node has too little free memory for another worker. Nothing was queued.",
)
MAX_WORKERS = Code(
    "MAX_WORKERS_REACHED", Exit.PM_FULL, "You already have `max_workers` workers on the node."
)


class Refusal(Struct):
    """One reason why a node cannot take a worker now."""

    code: str
    exit_code: int
    message: str
    hint: str

    @classmethod
    def of(cls, error: OrcaError) -> "Refusal":
        return cls(error.code, error.exit_code, error.message, error.hint)

    def as_error(self, **details: Any) -> OrcaError:
        return OrcaError(self.code, self.exit_code, self.message, self.hint, details)


class ProviderRoom(Struct, kw_only=True):
    provider: str
    limit: int
    held: int
    # The quota that is left, if quota routing is on and the provider's lane is metered.
    remaining_percent: float | None = None
    # Why it cannot take a worker now: no free lease, a rate limit or too little quota.
    refusal: Refusal | None = None


class ProbeReport(Struct, kw_only=True):
    """Whether a node can take a worker, with every measurement. One that failed is None."""

    node: str
    status: Literal["ok", "precondition_failed", "capacity_denied", "unreachable"] = "ok"
    # The code of the first of `gaps`, which are the reasons why it cannot.
    reason: str | None = None
    gaps: list[Refusal] = []
    host: str | None = None
    runner: str = "tmux"
    build: str | None = None
    clock_epoch: float | None = None
    # How far the node's clock is ahead of the PM's.
    clock_skew_seconds: float | None = None
    # The path of each program, or None if it is not installed.
    tools: dict[str, str | None] = {}
    backends: dict[str, str | None] = {}
    root: str | None = None
    base_branch: str | None = None
    base_sha: str | None = None
    limits: Thresholds | None = None
    cpu_count: int | None = None
    load_15m: float | None = None
    free_memory_percent: float | None = None
    free_disk_gb: float | None = None
    active_sessions: int | None = None
    hand_started_sessions: int | None = None
    providers: list[ProviderRoom] = []

    def add(self, error: OrcaError) -> None:
        """Add a reason to refuse. Those that need a fix come before those that pass with time."""
        self.gaps = sorted(
            [*self.gaps, Refusal.of(error)], key=lambda gap: gap.exit_code == Exit.FULL
        )
        first = self.gaps[0]
        self.reason = first.code
        if first.exit_code == Exit.UNREACHABLE:
            self.status = "unreachable"
        else:
            full = first.exit_code == Exit.FULL
            self.status = "capacity_denied" if full else "precondition_failed"

    def exit_code(self) -> int:
        """Return the exit code that a spawn would have now."""
        return self.gaps[0].exit_code if self.gaps else Exit.OK


class Probe(Request[ProbeReport], tag="workers.probe", kw_only=True):
    """Check whether the node can take a worker. It changes nothing but for fetching the base."""

    read_only = True

    limits: Thresholds = field(default_factory=Thresholds)
    # Its `base_sha` is not looked at, so that both ends can fetch at the same time.
    repo: Repo | None = None
    # With no `repo`, a directory that should be a clone of some repository.
    root: str | None = None
    # With these, the report also has whatever would refuse that kind of worker.
    backend: str | None = None
    api_provider: str | None = None

    def deadline_seconds(self) -> float:
        return 1000


class Spawned(Struct, kw_only=True):
    node: str
    session: str
    job_id: str
    spawn_id: str
    state: str
    exit_code: int | None
    # The same spawn had made this worker before, and nothing was started now.
    repeated: bool
    backend: str
    provider: str
    branch: str
    remote_branch: str
    base_sha: str
    root: str
    worktree: str
    metadata_file: str
    status_file: str
    receipt_sha256: str | None
    agent: AgentActivity
    base_branch: str = ""
    # The level at which it is confined. None means that it is not, or is still queued.
    sandbox: SandboxLevel | None = None
    # How the worker's tree differs from the PM's checkout.
    warnings: list[str] = []
    # For a queued spawn, the status of its entry or its sweep. The paths above are then empty.
    queued: JobStatus | WorkerStatus | None = None


class WorkerBrief(Struct, kw_only=True):
    """A worker that has not been cleaned up."""

    session: str
    holds_slot: bool
    # Its spawn is still under way, and may yet be undone.
    preparing: bool
    # None if its record cannot be read.
    made: Spawned | None


class FindWorkers(Request[list[WorkerBrief]], tag="workers.find_workers"):
    read_only = True

    sessions: list[str]


class PreflightReply(Struct, kw_only=True):
    # The worker that the same spawn started before. If there is one, nothing else is filled in.
    earlier: Spawned | None = None
    report: ProbeReport | None = None
    workers: list[WorkerBrief] = []
    # The sessions of all workers that hold a slot.
    busy: list[str] = []
    max_receipt_ttl_seconds: int = 0


class Preflight(Request[PreflightReply], tag="workers.preflight", kw_only=True):
    """Get all that the PM must know before a spawn. It is sent while the connection opens."""

    read_only = True

    operation_id: str
    spawn_id: str
    session: str
    resume: bool
    is_queued: bool = False
    probe: Probe
    # The workers to report on: this one, and any that the ledger is unsure of.
    sessions: list[str]

    def deadline_seconds(self) -> float:
        # It waits for an earlier try that is still being prepared.
        return TRANSFER_SECONDS + SETUP_SECONDS


class Spawn(Request[Spawned], tag="workers.spawn", kw_only=True):
    operation_id: str
    spawn_id: str
    session: str
    options: SpawnOptions
    repo: Repo
    # A probe on this channel has just fetched `repo.base_sha`.
    base_fetched: bool = False
    # None for a resume, and for a spawn made on the node by hand.
    pm_checkout: PmCheckout | None = None
    setup_command: str | None = None
    copied_files: list[CopiedFile] = []
    # The receipt's JSON. Without one, our parent processes decide, and `pm_harness` must match.
    receipt: bytes | None = None
    pm_harness: str | None = None
    # Checked again under the admission lock, where spawns that probed together see each other.
    active_session_cap: int | None = None
    hand_started_sessions: int = 0
    memory_budget: str | None = None
    # The limits in the PM's config, for whatever the node later starts or wakes by itself.
    limits: Thresholds | None = None
    max_workers: int | None = None
    sandbox_settings: SandboxSettings = field(default_factory=SandboxSettings)
    # How long to wait for the agent to confirm that it has the task.
    delivery_seconds: float = 20

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS + SETUP_SECONDS + self.delivery_seconds


class QueueSpawn(Request[Spawned], tag="queued_workers.enqueue", kw_only=True):
    """Authorise a spawn now, and leave its workers in the queue."""

    spawn: Spawn
    # With `--tasks`: each task, by the label that ends its worker's name.
    tasks: dict[str, str] = {}
    # With `--from` a worker that it comes after, whose commit is not known yet.
    from_worker: str | None = None
    # One for each backend, in place of `spawn.receipt`.
    receipts: dict[str, bytes] = {}

    def deadline_seconds(self) -> float:
        return TRANSFER_SECONDS


class LeaseHolder(Struct, kw_only=True):
    # None if the record cannot be read: it then counts against every provider.
    provider: str | None
    session: str
    # `resting` is done and idle, and counts against nothing; `unknown` keeps its slot.
    state: Literal["held", "rate_limited", "resting", "unknown"]
    job_id: str | None = None
    project: str | None = None
    host: str | None = None
    retry_at: float | None = None


class LeaseList(Struct):
    leases: list[LeaseHolder]
    providers: list[ProviderRoom]


class Leases(Request[LeaseList], tag="workers.leases"):
    read_only = True


def provider_of(backend: str, api_provider: str | None) -> str:
    """The name under which a worker's lease is counted."""
    return api_provider or f"backend:{backend}"
