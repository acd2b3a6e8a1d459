"""What a job's records say about which processes are the job's."""

from node_agent.jobs import records, registry
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import OrcaError
from node_agent.system.process.ownership import Ownership
from node_agent.system.process.processes import Pin
from node_agent.system.store import host


def of(job: Job) -> Ownership:
    """Return all that the job's readable records say of its processes."""
    if job.is_on_cluster and not _runs_here(job):
        return Ownership(None)
    if _began_in_an_earlier_boot(job):
        return Ownership(job.id)
    start = job.try_read(records.START, records.StartRecord)
    setup = job.try_read(records.SETUP, records.SetupRecord)
    seen = job.try_read(records.SEEN, records.SeenRecord)
    ended = job.try_read(records.EXIT, records.ExitRecord)
    known = Ownership(
        job.id,
        main=start.main if start else None,
        reaper=supervisor_pin(job),
        recorded=[
            *(setup.pins if setup else []),
            *(seen.pins if seen else []),
            *(ended.leftovers if ended else []),
        ],
    )
    if stop := job.try_read(records.STOP, records.StopRecord):
        known.stoppers.add(stop.by)
    return known


def pins_of_others(job: Job) -> set[Pin]:
    """Return the processes that other jobs have recorded as theirs.

    A job that started the tmux server can adopt their orphans, and must not end those.
    """
    if job.is_on_cluster:  # It shares no tmux server.
        return set()
    others = (other for other in registry.unfinished() if other.id != job.id)
    return {pin for other in others for pin in of(other).recorded}


def supervisor_pin(job: Job) -> Pin | None:
    supervisor = job.try_read(records.SUPERVISOR, records.SupervisorRecord)
    if _began_in_an_earlier_boot(job) or (job.is_on_cluster and not _runs_here(job)):
        return None
    return supervisor.pin if supervisor else None


def _runs_here(job: Job) -> bool:
    """Return whether this is the compute node of a cluster's job. Containers share a boot id."""
    allocation = job.try_read(records.ALLOCATION, records.AllocationRecord)
    return allocation is not None and allocation.host == host.identity()


def _began_in_an_earlier_boot(job: Job) -> bool:
    """Return whether the job began before the last boot, or in an unknown one.

    A process's start time counts from the boot, so such a job's pins prove nothing.
    """
    try:
        return job.record.boot_id != host.boot_id()
    except OrcaError:
        return True
