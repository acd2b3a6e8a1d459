"""A worker's pull request as the PM sees it. A node often has no gh, or no right to look."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from controller.state import ledger
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.tools import gh

_AT_ONCE = 8


def fill_in(jobs: Sequence[JobStatus]) -> None:
    """Ask our own gh about each pull request that the node could not look up."""
    unknown = [job for job in jobs if isinstance(job, WorkerStatus) and job.pr_state == "unknown"]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(_ask, unknown))


def _ask(job: WorkerStatus) -> None:
    if not job.started_at:
        return
    for entry in ledger.entries(job.node, job.session):
        if entry.remote_branch == job.remote_branch:
            since = datetime.fromisoformat(job.started_at.replace("Z", "+00:00")).timestamp()
            own = [job.tip_sha] if job.tip_sha and job.commits_ahead else []
            found = gh.pull_request(entry.common_dir, entry.remote_branch, own, since)
            if found.state != "unknown":
                job.pr_state, job.pr_number, job.pr_url = found.state, found.number, found.url
                job.pr_problem = None
            elif job.pr_problem != found.problem:
                here = f"on the PM, {found.problem}"
                job.pr_problem = "; ".join(filter(None, [job.pr_problem, here]))
