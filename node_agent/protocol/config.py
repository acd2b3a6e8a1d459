"""The types of orchestration-personal.json and harness-backend-policy.json."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0)]
Percent = Annotated[float, Meta(ge=0, le=100)]

POLICY_SCHEMA = "multi-agent-orchestration.harness-backend-policy.v1"


class Project(Struct):
    """`remote_nodes.<name>.projects.<origin>`: one of the PM's repositories on one node."""

    remote_root: str | None = None
    base_branch: str | None = None
    setup_command: str | None = None
    git_source: Literal["origin", "pm"] = "origin"
    # None leaves it to `defaults.trust_worktree`.
    trust_worktree: bool | None = None


class Thresholds(Struct):
    """How busy a node may be and still take a worker."""

    load_threshold: Amount | None = None
    active_session_cap: Count = 4
    min_free_disk_gb: Amount = 20
    min_free_memory_percent: Percent = 15


class NodeEntry(Thresholds):
    """`remote_nodes.<name>` in the PM's config."""

    enabled: bool = False
    ssh_alias: str | None = None
    remote_root: str | None = None
    skill_root: str | None = None
    max_workers: Count = 2
    allowed_backends: list[str] | None = None
    connect_timeout_seconds: Annotated[int, Meta(ge=1)] = 10
    orca_environment: str | None = None
    python: str | None = None
    tmux: str | None = None
    shell_init: str | None = None
    projects: dict[str, Project] = {}


class SandboxSettings(Struct):
    """In the PM's `defaults`, and in a node's own config. A worker gets what both allow."""

    # True in either confines every new worker. None in the PM's leaves it to the project file.
    sandbox: bool | None = None
    # Whether the weaker level will do, where bubblewrap does not work.
    sandbox_landlock: bool = False
    sandbox_gpus: bool = False
    # Paths on the node.
    sandbox_writable: list[str] = []
    sandbox_readable: list[str] = []
    sandbox_hidden: list[str] = []
    # Variables of the login that are passed in although they look like secrets.
    sandbox_variables: list[str] = []


class Defaults(SandboxSettings):
    """`defaults` in the PM's config: what a spawn uses where it has no flag."""

    node: str | None = None
    backend: str | None = None
    trust_worktree: bool = False


class PmConfig(Struct):
    remote_nodes: dict[str, NodeEntry] = {}
    defaults: Defaults = field(default_factory=Defaults)


class Concurrency(Struct):
    # How many queued jobs without GPUs run at once. None is one for each core, and 0 no limit.
    max_jobs: Count | None = None
    max_per_provider: Count = 3
    per_backend: dict[str, Count] = {}
    worker_memory_bytes: Count = 3 << 30


class Lane(Struct):
    type: Literal["fuel", "reservoir"] = "fuel"
    providers: list[str] = []
    concurrency_cap: Count | None = None


class QuotaRouting(Struct):
    enabled: bool = False
    summary_path: str | None = None
    freshness_minutes: Amount = 30
    stop_line_percent: Percent = 15
    lanes: dict[str, Lane] = {}


class GpuSettings(Struct):
    idle_memory_mib: Count = 512


class SlurmSettings(Struct):
    """What sbatch is given where a launch does not say."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    # More arguments for every submission. Those of `launch --sbatch` follow them, and so win.
    sbatch: list[str] = []
    # Between TERM and SIGKILL at a job's time limit. Slurm warns at most 65,535 s ahead.
    grace_seconds: Annotated[int, Meta(ge=0, le=43_200)] = 10


def suggest_slurm(node: str) -> str:
    return f"sbatch is there. To hand work to Slurm: orca-ctl config set -n {node} runner slurm"


class NodeConfig(SandboxSettings):
    """The sections that a node reads from its own config."""

    # Here and not in the PM's entry, so that it binds every PM and every login node of a cluster.
    runner: Literal["tmux", "slurm"] = "tmux"
    slurm: SlurmSettings = field(default_factory=SlurmSettings)
    # A bash command line, run on the node for each event that is worth a message.
    notify_command: str | None = None
    concurrency: Concurrency = field(default_factory=Concurrency)
    gpus: GpuSettings = field(default_factory=GpuSettings)
    quota_aware_routing: QuotaRouting = field(default_factory=QuotaRouting)


class RemoteDispatch(Struct):
    enabled: bool = False
    max_ttl_seconds: Annotated[int, Meta(ge=1)] = 300


class Policy(Struct):
    """Which backends each harness may spawn. `hosts` is keyed by harness, not by machine."""

    schema: str
    hosts: dict[str, list[str]]
    policy: Literal["deny_by_default"] = "deny_by_default"
    # True takes any level that the config accepts.
    require_sandbox: bool | Literal["bubblewrap"] = False
    remote_dispatch: RemoteDispatch = field(default_factory=RemoteDispatch)
