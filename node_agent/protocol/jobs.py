"""Launching and stopping jobs, and what is known of a job."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol import each
from node_agent.protocol.errors import TOO_LARGE, USAGE, Code, Exit, OrcaError
from node_agent.protocol.frames import Request
from node_agent.protocol.names import is_job_id
from node_agent.protocol.options import Option, check_declared_limits
from node_agent.protocol.queue import QueueInfo, QueueOptions, SweepCounts, check_queue_options
from node_agent.protocol.run import Command, ProcessInfo, check_command
from node_agent.protocol.slurm import SlurmInfo, check_sbatch_arguments, parse_memory

DEFAULT_GRACE_SECONDS = 10.0
STOP_SIGNALS = ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "KILL")
# The other numbers differ between Linux and macOS.
_SIGNALS_BY_NUMBER = {"1": "HUP", "2": "INT", "3": "QUIT", "9": "KILL", "15": "TERM"}

State = Literal["queued", "running", "succeeded", "failed", "stopped", "orphaned", "unknown"]
Reason = Literal[
    "question",
    "no_report",
    "agent_error",
    "blocked",
    "failed",
    "crashed",
    "failed_stage",
    "time_limit",
    "held",
    "nothing_committed",
    "verify_failed",
    "leftovers",
    "unknown",
]

NO_SUCH_SESSION = Code("NO_SUCH_SESSION", Exit.REFUSED, "No job has that name.")
SESSION_IN_USE = Code("SESSION_IN_USE", Exit.USAGE, "Other work already has that name.")
NOT_OUR_SESSION = Code(
    "NOT_OUR_SESSION",
    Exit.REFUSED,
    "A tmux session has that name, but orca-fleet did not start it.",
)
LOG_EXISTS = Code("LOG_EXISTS", Exit.REFUSED, "The log exists, or another job is writing to it.")
NO_TERMINAL = Code("NO_TERMINAL", Exit.REFUSED, "The job has ended, or its tmux session is gone.")
LAUNCH_FAILED = Code("LAUNCH_FAILED", Exit.PRECONDITION, "The job did not start. Nothing is left.")
LAUNCH_UNCERTAIN = Code("LAUNCH_UNCERTAIN", Exit.UNCERTAIN, "The job may or may not have started.")
GPUS_BUSY = Code("GPUS_BUSY", Exit.FULL, "Too few GPUs are free.")
GPUS_UNAVAILABLE = Code(
    "GPUS_UNAVAILABLE", Exit.PRECONDITION, "The node has too few GPUs, or nvidia-smi failed."
)
SURVIVORS = Code(
    "SURVIVORS", Exit.UNCERTAIN, "Some of the job's processes are still alive after SIGKILL."
)


class GpuHolder(Struct):
    """A process on a GPU; or, with no `pid`, a job of ours that has claimed it and is not on it."""

    pid: int | None = None
    user: str | None = None
    name: str | None = None
    memory_mib: int | None = None
    session: str | None = None

    def __str__(self) -> str:
        parts = [self.user, self.pid and f"pid {self.pid}", self.session and f"job {self.session}"]
        return " ".join(part for part in parts if part) or "an unknown process"


class Gpu(Struct):
    """One GPU. A value that nvidia-smi does not report is None."""

    index: int
    uuid: str
    name: str
    memory_total_mib: int | None
    memory_used_mib: int | None
    utilization_percent: int | None
    temperature_c: int | None
    holders: list[GpuHolder] = []
    free: bool = False
    # Why no job can be given this card: it is lost, faulted or split by MIG.
    problem: str | None = None

    def held_by(self) -> str:
        """Say, for people, why the card is not free."""
        if self.problem:
            return self.problem
        if not self.holders:
            used = "an unknown amount" if self.memory_used_mib is None else self.memory_used_mib
            busy = ", fully busy" if self.utilization_percent == 100 else ""
            return "" if self.free else f"no process that can be seen (MiB in use: {used}{busy})"
        return ", ".join(map(str, self.holders))


class FailedStage(Struct):
    """A stage of a pipeline, counted from 1. `command` is None if its text could not be told."""

    position: int
    command: str | None
    exit_code: int

    def __str__(self) -> str:
        text = f" ({self.command})" if self.command else ""
        return f"stage {self.position} of a pipeline{text} failed with exit code {self.exit_code}"


class CodeInfo(Struct):
    """The snapshot that a job runs. `has_changes`: the directory differed from `commit`."""

    snapshot_id: str
    commit: str | None
    has_changes: bool

    def __str__(self) -> str:
        if self.commit is None:
            return f"snapshot {self.snapshot_id[:12]}"
        return f"commit {self.commit[:12]}" + ", with ../changes.diff" * self.has_changes


class Need(Struct):
    """Why a job needs you: `reason` for programs, `message` for people. See `attention`."""

    reason: Reason
    message: str


class JobStatus(Struct, tag_field="kind", tag="job", kw_only=True):
    """One job. `note` says why its state is unknown, or what else is unusual."""

    node: str
    session: str
    job_id: str
    state: State
    exit_code: int | None = None
    note: str | None = None
    # What a stopped job's program exited with, if that is known. `exit_code` is 143 regardless.
    program_exit_code: int | None = None
    # A failure that the shell's exit code may hide, as in `python train.py | tee out`.
    failed_stage: FailedStage | None = None
    # It was stopped by its `--time-limit`.
    time_limit_reached: bool = False
    # Set for what is, or was, in the queue. A row with `sweep` stands for all of a sweep's points.
    queue: QueueInfo | None = None
    sweep: SweepCounts | None = None
    # Set on a node whose runner is slurm.
    slurm: SlurmInfo | None = None
    needs_you: Need | None = None
    # The user has seen its problem and dismissed it.
    dismissed: bool = False
    # A later job has taken over its name or, for a worker, its worktree.
    superseded: bool = False
    tool: Literal["orca-fleet", "remote-fleet", "dispatch-scripts"] = "orca-fleet"
    started_at: str | None = None
    finished_at: str | None = None
    # By the node's clock, which the PM's may not match.
    elapsed_seconds: int | None = None
    command: str | None = None
    workdir: str | None = None
    code: CodeInfo | None = None
    # Its `$ORCA_PORT`.
    port: int | None = None
    log_path: str | None = None
    latest_line: str | None = None
    percent: float | None = None
    seconds_left: int | None = None
    # The part of the run, such as an epoch, that those two measure. None if it is all of it.
    progress_of: str | None = None
    gpus: list[str] = []
    leftovers: list[ProcessInfo] = []
    log_tail: list[str] = []
    log_tail_source: Literal["ring", "log"] | None = None


class Launched(Struct):
    """The reply to a launch. `repeated` means that an earlier try had started the job."""

    job: JobStatus
    repeated: bool


class LaunchOptions(QueueOptions, kw_only=True):
    """The options of a launch. To add one, declare it here and in `Node.launch`'s signature."""

    workdir: Annotated[str, Option("--workdir DIR", "The directory in which the job runs.")] = "~"
    # The controller sends the snapshot first, and then puts its id here.
    code: Annotated[
        str | None,
        Option(
            "--code DIR",
            "Run in a copy of this local directory as it is now, under WORKDIR/orca-runs.",
            pm_only=True,
        ),
    ] = None
    # None claims no GPU and leaves all of them visible.
    gpus: Annotated[
        int | None,
        Option("--gpus N", "Claim this many free GPUs; 0 hides all.", minimum=0, maximum=1024),
    ] = None
    env: Annotated[dict[str, str], Option("--env K=V", "Set an environment variable.")] = {}
    log_path: Annotated[
        str | None, Option("--log FILE", "The file for the job's output, if not a new one.")
    ] = None
    append_log: Annotated[bool, Option("--append-log", "Add to the log if it exists.")] = False
    tty: Annotated[
        bool, Option("--tty", "Give the job a terminal, so that it does not buffer output.")
    ] = False
    cpus: Annotated[
        int | None, Option("--cpus N", "On Slurm, ask for this many CPUs.", 1, 65533)
    ] = None
    memory: Annotated[
        str | None, Option("--memory SIZE", "On Slurm, ask for this much memory: 512M, 16G.")
    ] = None
    sbatch: Annotated[
        list[str], Option("--sbatch ARG", "On Slurm, give sbatch this argument.", max_kib=16)
    ] = []

    def needs_slurm(self) -> bool:
        return bool(self.cpus or self.memory or self.sbatch)


class Launch(Request[Launched], tag="jobs.launch", kw_only=True):
    """Start a supervised job that outlives the connection."""

    operation_id: str
    session: str
    command: Command
    options: LaunchOptions
    # How long to wait before replying, so that a job that fails at once is reported as failed.
    watch_seconds: Annotated[float, Meta(ge=0, le=60)] = 0

    def deadline_seconds(self) -> float:
        return 300


class Stopped(Struct, kw_only=True):
    """The reply to a stop.

    `spared` are shared daemons that the job started. `gpus_free` is None if it is not known.
    """

    node: str
    session: str
    job_id: str
    was_running: bool
    state: State
    exit_code: int | None
    processes_ended: int
    sigkilled_pgids: list[int]
    survivors: list[ProcessInfo]
    spared: list[ProcessInfo]
    gpus: list[str] = []
    gpus_free: bool | None = None
    program_exit_code: int | None = None
    # How many entries were taken out of the queue before they started.
    cancelled: int = 0

    def failure(self) -> OrcaError | None:
        """Return the stop's error, which has its exit code. The field `exit_code` is the job's."""
        if not self.survivors:
            return None
        names = ", ".join(f"{process.name} (pid {process.pid})" for process in self.survivors)
        return SURVIVORS(
            f"these outlived SIGKILL: {names}",
            "They are another user's (sudo), or stuck in a driver or on NFS. Repeat the stop.",
        )


class Stop(Request[Stopped], tag="jobs.stop"):
    """Send a signal, wait up to the grace period, then SIGKILL whatever is left of the job."""

    session: str
    grace_seconds: Annotated[float, Meta(ge=0, le=86400)] = DEFAULT_GRACE_SECONDS
    signal: Annotated[str, Meta(description=" | ".join(STOP_SIGNALS))] = "TERM"

    def deadline_seconds(self) -> float:
        return self.grace_seconds + 120


def check_session(name: str, *, new: bool) -> None:
    """Refuse an invalid name. A new one cannot have a `.`, which tmux would turn into `_`."""
    if is_job_id(name) and not new:
        return
    if not new and re.search(r"[*?\[]", name):
        raise USAGE(
            f"{name[:100]!r} cannot be a session's name, and this command takes no glob",
            "Name one session. `orca-ctl status` lists them.",
        )
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name) or (new and "." in name):
        nearest = re.sub(r"[^A-Za-z0-9_-]+", "_", name).lstrip("_-")[:80].rstrip("_")
        raise USAGE(
            f"{name[:100]!r} cannot be a session's name",
            "Use at most 80 letters, digits, - and _, starting with a letter or a digit"
            + (f", such as {nearest}" if new and nearest else "."),
        )


def signal_name(given: str) -> str:
    """Return the name in STOP_SIGNALS that is meant by `INT`, `sigint` or `2`."""
    name = _SIGNALS_BY_NUMBER.get(given) or given.upper().removeprefix("SIG")
    if name not in STOP_SIGNALS:
        raise USAGE(
            f"{given[:40]!r} is not a signal that stop can send",
            f"Use one of {', '.join(STOP_SIGNALS)}.",
        )
    return name


def check_launch(request: Launch) -> None:
    """Refuse what no node could start. The PM checks before it connects, and the node again."""
    check_command(request.command)
    check_session(request.session, new=True)
    check_variables(request.options.env)
    check_declared_limits(request.options)
    check_queue_options(request.options)
    check_sbatch_arguments(request.options.sbatch)
    if request.options.memory is not None:
        parse_memory(request.options.memory)
    if request.options.each:
        each.check_command(request.command, request.options.each)


def check_variables(variables: dict[str, str]) -> None:
    for name, value in variables.items():
        if not (name.isascii() and name.isidentifier()) or name == "ORCA_JOB_ID":
            raise USAGE(f"{name[:100]!r} cannot be set as an environment variable")
        if "\0" in value:
            raise USAGE(f"the value of {name} cannot hold a NUL character")
        if len(value.encode()) > 120 << 10:
            raise TOO_LARGE(f"the value of {name} is longer than 120 KiB")
