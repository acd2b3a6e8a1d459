"""Running a job's request again."""

from msgspec import Struct

from node_agent.protocol.frames import Request
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.workers import WorkerStatus


class Retried(Struct):
    """`queued` counts the entries that were put back. `repeated`: an earlier try had done that."""

    job: JobStatus | WorkerStatus
    queued: int
    repeated: bool = False


class Retry(Request[Retried], tag="queue.retry", kw_only=True):
    """Queue an ended job again, or a sweep's failed and stopped points."""

    operation_id: str
    session: str
    # The values of `--env`, which the node deletes once no attempt is left that needs them.
    env: dict[str, str] = {}
