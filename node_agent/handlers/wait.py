"""Waiting on the node, where looking four times a second costs a few small files."""

from node_agent.handlers.status import job_status
from node_agent.jobs import describe, exports, records, registry, state
from node_agent.jobs.exports import Listed
from node_agent.jobs.foreign import ForeignJobs
from node_agent.jobs.registry import Job
from node_agent.protocol.jobs import NO_SUCH_SESSION, JobStatus
from node_agent.protocol.status import Status
from node_agent.protocol.wait import AwaitChange, Change, Seen
from node_agent.system.context import Context

# Polling, since inotify sees neither a process die nor a write from another NFS client.
_POLL_SECONDS = 0.25
_LAST_LINES = 10


def await_change(request: AwaitChange, context: Context) -> list[Change]:
    followed = [
        (_find(session, seen, context), seen and seen.mark)
        for session, seen in request.sessions.items()
    ]
    while True:
        foreign = ForeignJobs(context.settings)
        # The mark is taken before the status, so that a change between the two is not missed.
        marks = [(job, _mark(job, foreign), before) for job, before in followed]
        if changed := [(job, mark) for job, mark, before in marks if mark != before]:
            return [Change(_describe(job, foreign, context), mark) for job, mark in changed]
        context.peer.receive(_POLL_SECONDS)


def _find(session: str, seen: Seen | None, context: Context) -> Job | Listed:
    ours = [job for job in registry.named(session) if seen is None or job.id == seen.job_id]
    if ours and (seen or state.judge(ours[0]).is_live):
        return ours[0]
    theirs = ForeignJobs(context.settings).find(session) if seen is None else None
    if ours and not (theirs and theirs.state == "running"):
        return ours[0]
    known = seen or theirs
    if listed := known and exports.read_listed(known.job_id):
        return listed
    node = context.settings.name
    raise NO_SUCH_SESSION(f"no job is named {session} on {node}", "List them: orca-ctl status")


def _mark(job: Job | Listed, foreign: ForeignJobs) -> str:
    if not isinstance(job, Job):
        return foreign.describe(job).state
    record = state.readable(job, records.JOB, records.JobRecord)
    if record is None or record.kind != "worker":
        return state.judge(job).state
    from node_agent.workers.roster import Worker

    worker = Worker(job)
    return f"{worker.verdict.state} {worker.agent.activity} {worker.report.status}"


def _describe(job: Job | Listed, foreign: ForeignJobs, context: Context) -> JobStatus:
    if isinstance(job, Job):
        return job_status(job, Status(log_tail_lines=_LAST_LINES), context)
    found = foreign.describe(job)
    describe.add_output(found, _LAST_LINES)
    return found
