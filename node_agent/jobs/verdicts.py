"""The answer to "what state is this job in?", and the part of it that every runner shares."""

from collections.abc import Callable

from msgspec import Struct

from node_agent.jobs import records
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import State
from node_agent.protocol.logs import Latest


class Verdict(Struct):
    state: State
    exit_code: int | None = None
    finished_at: float | None = None
    note: str | None = None
    # Its launcher is still at work, or died and has yet to be undone.
    starting: bool = False
    abandoned: bool = False
    left_processes: bool = False
    latest: Latest | None = None
    is_slurm_unreachable: bool = False

    @property
    def is_live(self) -> bool:
        """Whether the job holds its name, lease and GPUs. One that cannot be judged still does."""
        return self.state in ("running", "unknown")


def recorded(job: Job) -> Verdict | None:
    """Return the verdict in the job's exit record, or None if it has none."""
    ended = job.read(records.EXIT, records.ExitRecord)
    if ended is None:
        return None
    latest = ended.latest
    return Verdict(
        ended.state,
        ended.exit_code,
        ended.finished_at,
        left_processes=bool(ended.leftovers),
        latest=Latest(latest.line, latest.percent, latest.seconds_left) if latest else None,
    )


def recorded_or(job: Job, judge_unended: Callable[[Job], Verdict]) -> Verdict:
    """Return the recorded verdict, or else `judge_unended`'s. Any failure gives `unknown`."""
    try:
        return recorded(job) or judge_unended(job)
    except OrcaError as error:
        return Verdict("unknown", note=error.message)
    except OSError as error:
        return Verdict("unknown", note=str(error))
