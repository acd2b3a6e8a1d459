"""Finding a session's directory and port, for `--in` and `forward`."""

import os
from typing import TYPE_CHECKING

from node_agent.jobs import lookup, ports, records
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import NOT_FOUND, USAGE
from node_agent.protocol.workplaces import FindWorkplace, Workplace
from node_agent.system.context import Context
from node_agent.system.store.sandboxed_names import is_sandboxed

if TYPE_CHECKING:
    from node_agent.workers.repos.worktrees import Worktree


def find(request: FindWorkplace, context: Context) -> Workplace:
    return of(request.session, context)


def of(session: str, context: Context) -> Workplace:
    job, hostname = lookup.require(session, context.settings), os.uname().nodename
    if isinstance(job, Job):
        allocation = job.read(records.ALLOCATION, records.AllocationRecord)
        compute_node = allocation.node if allocation else None
        return Workplace(job.session, job.record.workdir, ports.of(job), hostname, compute_node)
    return Workplace(job.session, job.workdir or "", None, hostname)


def sandboxed_tree(place: Workplace) -> "Worktree | None":
    """Return the worktree, if the session is a sandboxed worker."""
    if not is_sandboxed(place.directory):
        return None
    from node_agent.workers.results import work

    return work.find_worker(place.session)[1].worktree


def path_in(place: Workplace, typed: str, context: Context) -> str:
    """Resolve a relative path against the session's directory. A bare `~` means that directory."""
    if not os.path.isdir(place.directory):
        raise NOT_FOUND(
            f"{place.directory}, where {place.session} worked, is gone",
            f"A worker's goes when it is cleaned up. See: orca-ctl status {place.session}",
        )
    if typed in ("~", "."):
        return place.directory
    if typed.startswith(("/", "~/")):
        return context.path(typed)
    path = context.path(os.path.join(place.directory, typed))
    is_inside = f"{os.path.realpath(path)}/".startswith(f"{place.directory}/")
    if is_sandboxed(place.directory) and not is_inside:
        raise USAGE(
            f"{typed} leads out of the tree of {place.session}, which is sandboxed",
            "If you mean that file, and it is not a link of the worker's, give its absolute path.",
        )
    return path
