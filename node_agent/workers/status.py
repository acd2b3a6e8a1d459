"""A worker's status: its job's, with what its agent and its own report say."""

import os

from msgspec.structs import asdict

from node_agent.jobs import describe as job_description
from node_agent.jobs import job_processes, records, state
from node_agent.jobs.registry import Job
from node_agent.protocol.agents import AgentActivity
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.status import Status
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.store import cluster
from node_agent.workers import record, report
from node_agent.workers.agents.history import progress
from node_agent.workers.listing import Worker
from node_agent.workers.results import changed_files, checks, summary
from node_agent.workers.sandbox import confinement


def describe(job: Job, base: JobStatus, request: Status) -> WorkerStatus:
    worker = Worker(job)
    status = WorkerStatus(**asdict(base))
    is_live = base.state in ("running", "unknown")
    status.holds_slot = is_live and not worker.is_done_and_idle
    if worker.record is None:
        status.note = f"{job.path(record.FILE)} cannot be read"
        return status
    has_started = job.has(records.START)
    made, agent = worker.record, worker.agent
    status.backend, status.provider, status.model = made.backend, made.provider, made.model
    status.branch, status.remote_branch = made.branch, made.worktree.branch
    status.base_sha, status.one_shot = made.worktree.base_sha, made.one_shot
    if made.worktree.sandboxed:
        status.sandbox = confinement.level_of(made.worktree.job_id)
    status.status_file = report.paths(made)[0]
    status.report = worker.report.fields
    # Until a resumed worker starts, the report in its worktree is that of the job before.
    if has_started or not made.resumes:
        status.reported, status.report_problem = worker.report.status, worker.report.problem
    status.task_delivered, status.last_message = agent.task_delivered, agent.last_message
    if has_started:
        summary.add_git_state(status, made, full=request.detail == "full")
    if status.cleaned_up:
        _add_last_report(status, made, agent)
    if is_live:
        status.activity, status.activity_since = agent.activity, agent.since
        status.question, status.question_id = agent.question, agent.question_id
        status.screen = agent.screen
        status.background_tasks = agent.background_tasks
        status.agent_error, status.retry_at = agent.error, agent.retry_at
        status.seconds_since_output = agent.seconds_since_output
        if agent.activity == "working":
            status.current_step = progress.read(job).current_step
    checks.add_state(status, job)
    return status


def of(job: Job) -> WorkerStatus:
    """Return the worker's status, for the node's own decisions."""
    return describe(job, job_description.describe(job, state.judge(job), "", None), Status())


def start_due_check(job: Job) -> None:
    """Start checking the worker if that is due. This is cheap enough to call every second."""
    if job.has(checks.FILE) and (job.has(records.EXIT) or Worker(job).report.status == "done"):
        keep_checking(job, of(job))


def keep_checking(job: Job, status: WorkerStatus) -> None:
    """Start the process for a worker that is `checking`, unless it runs. A reboot ends it."""
    # A cluster's worker is checked in its allocation.
    is_here = not job.is_on_cluster or (cluster.is_in_job() and job_processes.supervisor_pin(job))
    if status.checking and is_here:
        from node_agent.workers.results import check_process

        check_process.start(job)


def add_changed_files(status: WorkerStatus, job: Job, *, afresh: bool) -> None:
    """Add the files that the worker has changed, unless its work is out of the way."""
    made = Worker(job).record
    if made and status.tip_sha and not status.superseded:
        status.repository = os.path.basename(made.worktree.root)
        status.changed_files = changed_files.read(
            made.worktree, status.tip_sha, has_ended=job.has(records.EXIT), afresh=afresh
        )


def _add_last_report(status: WorkerStatus, made: record.WorkerRecord, agent: AgentActivity) -> None:
    """STATUS.json went with the worktree, but the cleanup kept a copy."""
    from node_agent.workers.repos import cleanups

    journal = cleanups.read(made.worktree)
    status.merged_into = journal.outcome.merged_into if journal else None
    if journal is None or journal.report is None:
        return
    status.report = journal.report
    said = report.status_in(journal.report)
    # Release 0.1 did not record whether the report was older than the last follow-up.
    is_current = agent.follow_up_at is None or journal.outcome.because.endswith(f"says {said}")
    status.reported = journal.reported or (said if is_current else None)
    if status.reported == "done" and status.state == "stopped":
        # An agent never exits by itself, so being stopped is how a finished one ends.
        status.state, status.exit_code = "succeeded", 0
