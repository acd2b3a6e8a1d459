"""Finding a session's directory and port, for `--in` and `forward`."""

import os

from node_agent.jobs import lookup, ports
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import NOT_FOUND
from node_agent.protocol.workplaces import FindWorkplace, Workplace
from node_agent.system.context import Context


def find(request: FindWorkplace, context: Context) -> Workplace:
    return of(request.session, context)


def of(session: str, context: Context) -> Workplace:
    job, hostname = lookup.require(session, context.settings), os.uname().nodename
    if isinstance(job, Job):
        return Workplace(job.session, job.record.workdir, ports.of(job), hostname)
    return Workplace(job.session, job.workdir or "", None, hostname)


def path_in(place: Workplace, typed: str, context: Context) -> str:
    """Resolve a relative path against the session's directory. A bare `~` means that directory."""
    if not os.path.isdir(place.directory):
        raise NOT_FOUND(
            f"{place.directory}, where {place.session} worked, is gone",
            f"A worker's goes when it is cleaned up. See: orca-ctl status {place.session}",
        )
    if typed in ("~", "."):
        return place.directory
    is_relative = not typed.startswith(("/", "~/"))
    return context.path(os.path.join(place.directory, typed) if is_relative else typed)
