"""What state a job is in, from its records and the processes that are really there."""

from contextlib import suppress

from msgspec import Struct

from node_agent.jobs import records, registry
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import State
from node_agent.protocol.logs import Latest
from node_agent.system.process import processes
from node_agent.system.process.ownership import Claim, Snapshot
from node_agent.system.process.processes import Pin, Process
from node_agent.system.store import durable, host, locks
from node_agent.system.tools.tmux import FALLBACK_SOCKET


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

    @property
    def is_live(self) -> bool:
        """Whether it holds its name, lease and GPUs, as one that cannot be judged does."""
        return self.state in ("running", "unknown")


def judge(job: Job) -> Verdict:
    try:
        return _ended(job) or _judge_unended(job)
    except OrcaError as error:
        return Verdict("unknown", note=error.message)
    except OSError as error:
        return Verdict("unknown", note=str(error))


def refuse_later_release(job: Job) -> None:
    """Raise LaterVersionError if a later release has written any of the job's records.

    Call it before changing the job, since we cannot know what that release means by them.
    """
    for name, kind in records.KINDS.items():
        durable.refuse_later_version(job.path(name), kind)


def is_abandoned(job: Job) -> bool:
    """Whether its launcher has gone without anything having been started."""
    if locks.is_locked(job.path(records.LAUNCH_LOCK)):
        return False
    if job.has(records.EXIT):
        return False
    if start := job.read(records.START, records.StartRecord):
        return start.main is None
    if not job.has(records.JOB):
        return True
    supervisor = job.read(records.SUPERVISOR, records.SupervisorRecord)
    return supervisor is None or supervisor.pin is None


def start_is_reported(job: Job) -> bool:
    """A supervisor with no room for start.json says that the job runs by locking its own record."""
    return job.has(records.START) or locks.is_locked(job.path(records.SUPERVISOR))


def claim(job: Job) -> Claim:
    """All that the job's readable records say of its processes."""
    if _began_in_an_earlier_boot(job):
        return Claim(job.id)
    start = readable(job, records.START, records.StartRecord)
    setup = readable(job, records.SETUP, records.SetupRecord)
    seen = readable(job, records.SEEN, records.SeenRecord)
    ended = readable(job, records.EXIT, records.ExitRecord)
    known = Claim(
        job.id,
        main=start.main if start else None,
        reaper=supervisor_pin(job),
        recorded=[
            *(setup.pins if setup else []),
            *(seen.pins if seen else []),
            *(ended.leftovers if ended else []),
        ],
    )
    if stop := readable(job, records.STOP, records.StopRecord):
        known.stoppers.add(stop.by)
    return known


def pins_of_others(job: Job) -> set[Pin]:
    """A job that started the tmux server can come to adopt the orphans of other jobs."""
    others = (other for other in registry.unfinished() if other.id != job.id)
    return {pin for other in others for pin in claim(other).recorded}


def leftovers(job: Job, verdict: Verdict, snapshot: Snapshot | None = None) -> list[Process]:
    """What a job that ended by itself has left running."""
    return claim(job).look(snapshot).owned if verdict.left_processes else []


def supervisor_pin(job: Job) -> Pin | None:
    supervisor = readable(job, records.SUPERVISOR, records.SupervisorRecord)
    return supervisor.pin if supervisor and not _began_in_an_earlier_boot(job) else None


def readable(job: Job, name: str, kind: type[durable.StoredRecord]) -> durable.StoredRecord | None:
    """For a record whose loss only means knowing less."""
    with suppress(OrcaError):
        return job.read(name, kind)
    return None


def _began_in_an_earlier_boot(job: Job) -> bool:
    """Pins count from the boot, so another boot's, or those of an unknown boot, prove nothing."""
    try:
        return job.record.boot_id != host.boot_id()
    except OrcaError:
        return True


def _ended(job: Job) -> Verdict | None:
    ended = job.read(records.EXIT, records.ExitRecord)
    if ended is None:
        return None
    return Verdict(
        ended.state,
        ended.exit_code,
        ended.finished_at,
        left_processes=bool(ended.leftovers),
        latest=ended.latest,
    )


def _judge_unended(job: Job) -> Verdict:
    same_boot = job.record.boot_id == host.boot_id()
    if same_boot:
        supervisor = job.read(records.SUPERVISOR, records.SupervisorRecord)
        if supervisor and supervisor.pin and processes.is_alive(supervisor.pin):
            note = _tmux_note(job, supervisor)
            return Verdict("running", note=note, starting=not start_is_reported(job))
        if locks.is_locked(job.path(records.LAUNCH_LOCK)):
            return Verdict("running", note="starting", starting=True)
    with suppress(OrcaError):
        if is_abandoned(job):
            return Verdict("unknown", note="its launch was interrupted", abandoned=True)
    return _judge_unsupervised(job) if same_boot else _gone(job, "the node has restarted")


def _tmux_note(job: Job, supervisor: records.SupervisorRecord) -> str | None:
    if job.has(records.HANGUP):
        return "its tmux session is gone"
    if (supervisor.tmux_socket or "").endswith(f"/{FALLBACK_SOCKET}"):
        return f"your tmux server could not start it, so it is in `tmux -L {FALLBACK_SOCKET}`"
    return None


def _judge_unsupervised(job: Job) -> Verdict:
    known = claim(job)
    if known.reaper and processes.is_alive(known.reaper):  # It started while we looked.
        return Verdict("running")
    stop = readable(job, records.STOP, records.StopRecord)
    if stop and processes.is_alive(stop.by) and not job.has(records.EXIT):
        return Verdict("running", note="being stopped")
    if (known.main and processes.is_alive(known.main)) or known.look().owned or known.look().owned:
        return Verdict("running", note="its supervisor is gone, so its exit code will be lost")
    return _gone(job, "it ended with no supervisor to record how")


def _gone(job: Job, note: str) -> Verdict:
    from node_agent.jobs import ending

    # The supervisor may have written its record, and exited, since we first looked.
    with suppress(OSError):
        ending.finish_unsupervised(job, stopped_on_purpose=job.has(records.STOP))
    return _ended(job) or Verdict("orphaned", note=note)
