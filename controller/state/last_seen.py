"""What each node last said, and which nodes have had work although they are not configured.

It is only a cache: a file that cannot be read or written just makes an answer less complete.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from controller import config
from controller.state import ledger
from node_agent.protocol.errors import Exit, OrcaError
from node_agent.protocol.jobs import JobStatus, Launched
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.store import durable, locks, paths

_REMEMBERED_SECONDS = 14 * 86400
_MAX_JOBS = 200
_LOCK_SECONDS = 10


class LastSeen(durable.Record):
    is_cache = True

    seen_at: float = 0
    # When work was last started there, or seen to run.
    worked_at: float = 0
    jobs: list[JobStatus | WorkerStatus] = []


def fleet() -> list[str]:
    """Return the configured nodes, then the others on which work was started."""
    names = dict.fromkeys(config.nodes())
    files = sorted(name for name in durable.list_directory(_directory()) if name.endswith(".json"))
    for name in (file.removesuffix(".json") for file in files):
        if name not in names and time.time() - read(name).worked_at < _REMEMBERED_SECONDS:
            names[name] = None
    return list(names | dict.fromkeys(entry.node for entry in ledger.entries()))


def read(node: str) -> LastSeen:
    return durable.read_if_intact(_path(node), LastSeen) or LastSeen()


def noting_launch(node: str, launch: Callable[[], Launched]) -> Launched:
    """Remember the node if `launch` starts a job there, or may have."""
    try:
        launched = launch()
    except BaseException as error:
        if not isinstance(error, OrcaError) or error.exit_code == Exit.UNCERTAIN:
            with _changing(node) as seen:
                seen.worked_at = time.time()
        raise
    with _changing(node) as seen:
        seen.seen_at = seen.worked_at = time.time()
        others = [job for job in seen.jobs if job.job_id != launched.job.job_id]
        seen.jobs = [launched.job, *others][:_MAX_JOBS]
    return launched


def note_jobs(node: str, jobs: list[JobStatus], session: str | None) -> None:
    """Save the jobs that a node has listed: all of its jobs, or those of one `session`."""
    with _changing(node) as seen:
        seen.seen_at = time.time()
        if seen.worked_at and any(job.state in ("queued", "running") for job in jobs):
            seen.worked_at = seen.seen_at
        others = [job for job in seen.jobs if session not in (None, job.session)]
        seen.jobs = [*jobs, *others][:_MAX_JOBS]


def forget(node: str) -> bool:
    return durable.remove_file(_path(node))


@contextmanager
def _changing(node: str) -> Iterator[LastSeen]:
    """Read, change and write a node's record under a lock, so that no other update is lost."""
    with ExitStack() as held:
        with suppress(OSError, OrcaError):
            held.enter_context(locks.locked(f"{_directory()}/.lock", _LOCK_SECONDS))
        seen = read(node)
        yield seen
        with suppress(OSError, OrcaError):
            durable.write_json(_path(node), seen, sync=False)


def _directory() -> str:
    return f"{paths.pm_state_dir()}/nodes"


def _path(node: str) -> str:
    return f"{_directory()}/{node}.json"
