"""The status of a node and of its jobs."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from node_agent.protocol.attention import Group
from node_agent.protocol.frames import Request
from node_agent.protocol.jobs import Gpu, JobStatus
from node_agent.protocol.workers import WorkerStatus

MAX_JOBS = 1000


class Machine(Struct, kw_only=True):
    """A node's resources. Nodes on one machine share `host`. `gpus` is None if it is not known."""

    node: str
    host: str
    hostname: str
    cores: int
    load: tuple[float, float, float]
    memory_total_bytes: int
    memory_available_bytes: int
    disk_total_bytes: int
    disk_free_bytes: int
    gpus: list[Gpu] | None = None
    gpus_error: str | None = None
    # How many entries wait in its queue.
    queued: int = 0
    # With `slurm`, the readings are a login node's, and say nothing of where jobs run.
    runner: str = "tmux"


class NodeStatus(Struct):
    """Live jobs come first, then the latest to end. `more_jobs`: a limit has left some out."""

    machine: Machine
    jobs: list[JobStatus | WorkerStatus]
    more_jobs: bool = False
    # How many were left out, by the part of `status` in which they belong.
    left_out: dict[Group, int] = {}


class Status(Request[NodeStatus], tag="status.status", kw_only=True):
    """Get the machine's load, memory, disk and GPUs, and its jobs or those of one name."""

    read_only = True

    session: str | None = None
    # In place of `session`: names, job ids and globs. Only the latest job of a name is listed.
    sessions: list[str] = []
    job_limit: Annotated[int, Meta(ge=1, le=MAX_JOBS)] = MAX_JOBS
    finished_limit: Annotated[int, Meta(ge=0, le=MAX_JOBS)] = 20
    log_tail_lines: Annotated[int, Meta(ge=0, le=200)] = 0
    # `full` also asks git and gh about each worker.
    detail: Literal["compact", "full"] = "compact"
    include_gpus: bool = True
    # The directory whose disk is reported.
    workdir: str = "~"
    # Mark the failure of `session` as seen. That is safe to repeat, so this is still read-only.
    dismiss: bool = False
