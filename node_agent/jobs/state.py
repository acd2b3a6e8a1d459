"""What state a job is in, whichever runner runs it."""

from node_agent.jobs import job_processes, records, runners
from node_agent.jobs.registry import Job
from node_agent.jobs.verdicts import Verdict as Verdict
from node_agent.system.process.ownership import Snapshot
from node_agent.system.process.processes import Process
from node_agent.system.store import durable


def judge(job: Job) -> Verdict:
    """Return the job's state, as its runner sees it. One that cannot be judged is `unknown`."""
    return runners.of(job).judge(job)


def refuse_later_release(job: Job) -> None:
    """Raise LaterVersionError if a later release has written any of the job's records.

    Call it before changing the job, since we cannot know what that release means by them.
    """
    for name, kind in records.KINDS.items():
        durable.refuse_later_version(job.path(name), kind)


def leftovers(job: Job, verdict: Verdict, snapshot: Snapshot | None = None) -> list[Process]:
    """List the processes that a job which ended by itself has left running."""
    return job_processes.of(job).look(snapshot).owned if verdict.left_processes else []
