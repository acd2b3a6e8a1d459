"""The files of `hosts/<host>/jobs/<id>/`, in the order in which they appear."""

from typing import Literal

from msgspec import Struct, field

from node_agent.protocol.jobs import Command
from node_agent.system.process.processes import Pin
from node_agent.system.process.signal_order import SignalOrder
from node_agent.system.store.durable import Record

JOB = "job.json"
SETUP = "setup.json"
SPEC = "spec.json"
SUPERVISOR = "supervisor.json"
START = "start.json"
SEEN = "seen.json"
HANGUP = "hangup.json"
STOP = "stop.json"
SIGNALS = "signals.json"
# By the job's own shell, and removed at its end: see `pipelines`.
PIPELINES = "pipelines.txt"
DETAIL = "detail.json"
EXIT = "exit.json"

# Held by the launcher until the job has started or been undone.
LAUNCH_LOCK = "launch.lock"
EXIT_LOCK = "exit.lock"

# Without one of these a running job could not be found, or would seem never to have started.
_REPAIR_OR_STOP = "Repair the file, or end its job with `orca-ctl stop`. Do not remove it."


class JobRecord(Record, kw_only=True):
    """By the launcher, under the admission lock. It makes the job hold its name, lease and GPUs."""

    if_damaged = _REPAIR_OR_STOP

    kind: Literal["job", "worker"] = "job"
    operation_id: str
    fingerprint: str
    started_at: float
    boot_id: str
    build_directory: str
    # The start of it, for people.
    command: str
    workdir: str
    log_path: str
    tty: bool = False
    gpus: list[str] = []
    # The path of the runner's program. Its key dates from release 0.1, which had only tmux.
    runner_program: str | None = field(default=None, name="tmux")


class SetupRecord(Record):
    """By the launcher: the setup command's process, and later what that left running."""

    pins: list[Pin]


class Spec(Record, kw_only=True):
    """By the launcher. The supervisor deletes it once read, since `env` may hold secrets."""

    seed: dict[str, str]
    # None for a worker, whose watcher says what to run.
    command: Command | None = None
    env: dict[str, str] = {}
    shell_init: str | None = None
    # The launcher's, which a login starts from. Otherwise it would be the tmux server's.
    umask: int | None = None
    append_log: bool = False


class SupervisorRecord(Record):
    """Created exclusively, so it decides the race between starting a job and undoing its launch.

    The supervisor writes its pin; an undo writes none.
    """

    if_damaged = _REPAIR_OR_STOP

    pin: Pin | None
    tmux_socket: str | None = None


class StartRecord(Record):
    """By the supervisor: the job's first process, or why there is none."""

    if_damaged = _REPAIR_OR_STOP

    main: Pin | None
    error: str | None = None


class SeenRecord(Record):
    """By the supervisor: the job's processes, for whoever must find them after its death."""

    pins: list[Pin]


class HangupRecord(Record):
    """By the supervisor: when its tmux session went away."""

    at: float


class StopRecord(Record):
    """By whoever stops the job, before the first signal."""

    by: Pin
    grace_seconds: float


class SignalsRecord(Record):
    """By whoever stops the job: how far the stop has come, so that another can finish it."""

    order: SignalOrder
    grace_ends_at: float


class StoredStage(Struct):
    """The stage of a pipeline that failed, counted from 1."""

    position: int
    command: str | None
    exit_code: int


class DetailRecord(Record):
    """By the supervisor, before the exit record, if there is more to say than the exit code."""

    program_exit_code: int | None = None
    failed_stage: StoredStage | None = None
    out_of_memory: bool = False


class StoredLatest(Struct):
    """The last line that a job wrote, and its progress at that point."""

    line: str
    percent: float | None = None
    seconds_left: int | None = None


class ExitRecord(Record):
    """Once, under the exit lock, by the supervisor or by whoever outlives it."""

    state: Literal["succeeded", "failed", "stopped", "orphaned"]
    exit_code: int | None
    finished_at: float | None
    leftovers: list[Pin] = []
    # Kept here, since a later job may add to the same log.
    latest: StoredLatest | None = None


# The format of each file.
KINDS: dict[str, type[Record]] = {
    JOB: JobRecord,
    SETUP: SetupRecord,
    SPEC: Spec,
    SUPERVISOR: SupervisorRecord,
    START: StartRecord,
    SEEN: SeenRecord,
    HANGUP: HangupRecord,
    STOP: StopRecord,
    SIGNALS: SignalsRecord,
    DETAIL: DetailRecord,
    EXIT: ExitRecord,
}
