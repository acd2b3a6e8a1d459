"""A better error than "no job is named X", for a name that is in the queue but has no job."""

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import NO_SUCH_SESSION
from node_agent.protocol.names import session_in
from node_agent.queue import progress
from node_agent.queue.batches import Batch
from node_agent.queue.describing import Describer


def explain_missing_job(name: str) -> OrcaError | None:
    found = progress.find(name)
    if isinstance(found, Batch):
        return NO_SUCH_SESSION(
            f"{name} is a sweep ({found.counts()}), and has no job of its own",
            f"Name one of its points, such as {found.name_of(0)}.",
        )
    if found is None:
        return _unreadable_batch(name)
    if found.job():
        return None
    row = Describer("").row(found)
    if not found.is_open:
        why = row.note or "its records have been removed"
        return NO_SUCH_SESSION(f"{name} has no job: {why}", f"Run it with: orca-ctl retry {name}")
    return NO_SUCH_SESSION(
        f"{name} has not started yet: {row.queue and row.queue.reason}",
        f"Try again once `orca-ctl status {name}` shows it running, or take it out of the queue"
        f" with `orca-ctl stop {name}`.",
    )


def _unreadable_batch(name: str) -> OrcaError | None:
    """Return the error of a damaged batch, or a later release's, that may have this name."""
    try:
        progress.require_known(session_in(name), None)
    except OrcaError as error:
        return error
    return None
