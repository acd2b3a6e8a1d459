"""The files of a job's directory, `jobs/<id>/`, in the order in which they appear."""

from typing import Literal

from msgspec import Struct, field

from node_agent.protocol.run import Command
from node_agent.protocol.slurm import Cause
from node_agent.system.process.processes import Pin
from node_agent.system.process.signal_order import SignalOrder
from node_agent.system.store.durable import Record

ALLOCATION = "allocation.json"
JOB = "job.json"
SETUP = "setup.json"
CODE = "code.json"
SPEC = "spec.json"
SUPERVISOR = "supervisor.json"
START = "start.json"
SEEN = "seen.json"
HANGUP = "hangup.json"
STOP_REQUEST = "stop-request.json"
STOP = "stop.json"
SIGNALS = "signals.json"
# Written by the job's own shell, and removed at its end: see `pipelines`.
PIPELINES = "pipelines.txt"
DETAIL = "detail.json"
EXIT = "exit.json"
STOP_REPORT = "stop-report.json"

# Held by the launcher until the job has started or been undone.
LAUNCH_LOCK = "launch.lock"
EXIT_LOCK = "exit.lock"

# Without one of these a running job could not be found, or would seem never to have started.
_REPAIR_OR_STOP = "Repair the file, or end its job with `orca-ctl stop`. Do not remove it."


class AllocationRecord(Record, kw_only=True):
    """The run of a Slurm job in which a cluster's job runs. The compute node writes it."""

    # The unique name that the Slurm job was submitted under, and the directory that it was given.
    name: str
    directory: str
    # For a task of an array, this is the array's id.
    slurm_id: str
    task: int | None = None
    # A task has an id of its own too, which is the only one that srun takes.
    own_id: str
    # How often Slurm had requeued it before this run.
    restarts: int = 0
    # The compute node, by Slurm's name for it and by ours.
    node: str
    host: str
    # Where Slurm writes why it ends the job, and where this run's part of that file begins.
    output_path: str
    output_offset: int = 0

    @property
    def shown_id(self) -> str:
        return self.slurm_id if self.task is None else f"{self.slurm_id}_{self.task}"


class JobRecord(Record, kw_only=True):
    """Makes the job hold its name, lease and GPUs.

    The launcher writes it under the admission lock.
    """

    if_damaged = _REPAIR_OR_STOP

    kind: Literal["job", "worker"] = "job"
    operation_id: str
    fingerprint: str
    started_at: float
    boot_id: str
    build_directory: str
    # Only the start of the command, for display.
    command: str
    workdir: str
    log_path: str
    tty: bool = False
    gpus: list[str] = []
    # The path of the runner's program. Its key dates from release 0.1, which had only tmux.
    runner_program: str | None = field(default=None, name="tmux")


class SetupRecord(Record):
    """The setup command's process, and later what it left running. The launcher writes it."""

    pins: list[Pin]


class CodeRecord(Record):
    """The snapshot that was copied to the workdir of a job with `--code`, by its launcher."""

    snapshot_id: str
    commit: str | None
    has_changes: bool


class Spec(Record, kw_only=True):
    """What to run. The launcher writes it.

    The supervisor deletes it once it has read it, because `env` may hold secrets.
    """

    seed: dict[str, str]
    # None for a worker, whose watcher says what to run.
    command: Command | None = None
    env: dict[str, str] = {}
    shell_init: str | None = None
    # The launcher's umask, which the login starts from. Otherwise it would get the tmux server's.
    umask: int | None = None
    append_log: bool = False
    time_limit_seconds: float | None = None


class SupervisorRecord(Record):
    """Says who won the race between starting a job and undoing its launch.

    It is created exclusively. The supervisor writes its own pin, and an undo writes none.
    """

    if_damaged = _REPAIR_OR_STOP

    pin: Pin | None
    tmux_socket: str | None = None


class StartRecord(Record):
    """The job's first process, or why there is none. The supervisor writes it."""

    if_damaged = _REPAIR_OR_STOP

    main: Pin | None
    error: str | None = None


class SeenRecord(Record):
    """The job's processes. The supervisor writes it, so that they can be found if it dies."""

    pins: list[Pin]


class HangupRecord(Record):
    """When the supervisor's tmux session went away. The supervisor writes it."""

    at: float


class StopRequest(Record, kw_only=True):
    """Asks the compute node to stop the job, since no other host can signal it."""

    requested_at: float
    grace_seconds: float
    signal: str = "TERM"
    # The compute node wrote it itself, because Slurm's time limit is near.
    is_for_time_limit: bool = False


class StopReport(Record, kw_only=True):
    """What the compute node did about the request of that time."""

    requested_at: float
    processes_ended: int
    sigkilled_pgids: list[int]
    # The name of each process that outlived SIGKILL, by its pid.
    survivors: dict[int, str]


class StopRecord(Record):
    """Who is stopping the job. That process writes it before it sends the first signal."""

    by: Pin
    grace_seconds: float


class SignalsRecord(Record):
    """How far a stop has got, so that another process can finish it. Written by the stop."""

    order: SignalOrder
    grace_ends_at: float


class StoredStage(Struct):
    """The stage of a pipeline that failed, counted from 1."""

    position: int
    command: str | None
    exit_code: int


class DetailRecord(Record):
    """What the exit code does not say, if anything. The supervisor writes it before exit.json."""

    program_exit_code: int | None = None
    failed_stage: StoredStage | None = None
    out_of_memory: bool = False
    # The time limit, if that is what stopped the job.
    stopped_after_seconds: float | None = None
    # Why Slurm ended it, if it did.
    ended_by: Cause | None = None

    def hides_failure(self) -> bool:
        """Return whether the job failed, although its state may be `succeeded` or `stopped`."""
        was_out_of_time = self.stopped_after_seconds is not None or self.ended_by == "time_limit"
        return self.failed_stage is not None or was_out_of_time


class StoredLatest(Struct):
    """The last line that a job wrote, and its progress at that point."""

    line: str
    percent: float | None = None
    seconds_left: int | None = None


class ExitRecord(Record):
    """How the job ended.

    It is written once, under the exit lock, by the supervisor or by whoever finds that it has gone.
    """

    state: Literal["succeeded", "failed", "stopped", "orphaned"]
    exit_code: int | None
    finished_at: float | None
    leftovers: list[Pin] = []
    # Kept here, since a later job may add to the same log.
    latest: StoredLatest | None = None


# The format of each file.
KINDS: dict[str, type[Record]] = {
    ALLOCATION: AllocationRecord,
    JOB: JobRecord,
    SETUP: SetupRecord,
    CODE: CodeRecord,
    SPEC: Spec,
    SUPERVISOR: SupervisorRecord,
    START: StartRecord,
    SEEN: SeenRecord,
    HANGUP: HangupRecord,
    STOP_REQUEST: StopRequest,
    STOP: StopRecord,
    SIGNALS: SignalsRecord,
    DETAIL: DetailRecord,
    EXIT: ExitRecord,
    STOP_REPORT: StopReport,
}
