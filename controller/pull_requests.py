"""A worker's pull request as the PM sees it. A node often has no gh, or no right to look."""

from datetime import datetime

from controller import ledger
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.workers import WorkerStatus
from node_agent.system import gh


def fill_in(job: JobStatus) -> None:
    """If the node looked for this job's pull request and could not tell, ask our own gh."""
    if not (isinstance(job, WorkerStatus) and job.pr_state == "unknown" and job.started_at):
        return
    for entry in ledger.entries(job.node, job.session):
        if entry.remote_branch == job.remote_branch:
            since = datetime.fromisoformat(job.started_at.replace("Z", "+00:00")).timestamp()
            own = [job.tip_sha] if job.tip_sha and job.commits_ahead else []
            found = gh.pull_request(entry.common_dir, entry.remote_branch, own, since)
            if found.state != "unknown":
                job.pr_state, job.pr_number, job.pr_url = found.state, found.number, found.url
                job.pr_problem = None
