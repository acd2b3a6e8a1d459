"""Draws everything that is known of one session."""

import time

from controller.fleet.survey import FleetStatus
from controller.tables import jobs, overview, queue, slurm
from controller.tables.layout import BOLD, DIM, PLAIN, RED, YELLOW, Page, count, duration
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.sandbox import in_words
from node_agent.protocol.workers import WorkerStatus

_LABEL_WIDTH = 12
# A label, its text if there is any, and the text's style.
Fact = tuple[str, str | None, str]


def draw(page: Page, found: FleetStatus) -> None:
    """Draw each node's latest job of the name in full, and the earlier ones as a table."""
    overview.add_failures(page, found)
    latest: dict[str, JobStatus] = {}
    for job in found.jobs:
        if latest.setdefault(job.node, job) is job:
            page.gap()
            _add_job(page, job)
    if earlier := [(jobs.HISTORY, job) for job in found.jobs if latest[job.node] is not job]:
        page.gap()
        cut = " (the latest; --all shows more)" * any(view.more_jobs for view in found.nodes)
        page.line((f"Earlier jobs of this name{cut}:", PLAIN))
        jobs.add_table(page, earlier, with_nodes=len(latest) > 1)


def _add_job(page: Page, job: JobStatus) -> None:
    add_heading(page, job)
    add_facts(page, facts(job))


def add_heading(page: Page, job: JobStatus) -> None:
    took = "" if job.elapsed_seconds is None else duration(job.elapsed_seconds)
    has_timing = took and job.state != "queued"  # A paused sweep has run, but is not up.
    timing = f", {'ran for' if job.finished_at else 'up'} {took}" if has_timing else ""
    page.line((job.session, BOLD), (f" on {job.node}: ", PLAIN), jobs.state(job), (timing, PLAIN))


def add_facts(page: Page, listed: list[Fact]) -> None:
    for label, text, style in listed:
        page.wrapped([(f"  {label}".ljust(_LABEL_WIDTH), DIM)], text or "", style)


def facts(job: JobStatus) -> list[Fact]:
    """Return all that there is to say of a job, each thing once."""
    leftovers = ", ".join(f"{process.name} (pid {process.pid})" for process in job.leftovers)
    is_worker = isinstance(job, WorkerStatus)
    known: list[Fact] = [
        ("needs you", job.needs_you.message if job.needs_you else None, RED),
        ("note", job.note, YELLOW),
        ("queue", "\n".join(queue.news(job)), PLAIN),
        ("Slurm", slurm.in_full(job), PLAIN),
        ("leftovers", leftovers and f"{leftovers}; `orca-ctl stop {job.session}` ends them", RED),
        *(_worker_facts(job) if isinstance(job, WorkerStatus) else []),
        ("progress", jobs.progress(job), PLAIN),
        ("command", None if is_worker else job.command, PLAIN),
        ("GPUs", "\n".join(job.gpus), PLAIN),
        ("worktree" if is_worker else "workdir", job.workdir, PLAIN),
        ("code", str(job.code) if job.code else None, PLAIN),
        ("port", f"{job.port} ($ORCA_PORT)" if job.port else None, PLAIN),
        ("log", job.log_path, PLAIN),
        ("started", job.started_at, PLAIN),
        ("finished", job.finished_at and f"{job.finished_at}{_exit_code(job)}", PLAIN),
        ("job id", job.job_id + " (remote-fleet's)" * (job.tool == "remote-fleet"), PLAIN),
    ]
    if jobs.has_plain_log(job):
        output = [line for line in job.log_tail if not line.startswith("[remote-fleet] ")]
        known.append(("output", "\n".join(output), PLAIN))
    need = job.needs_you.message if job.needs_you else None
    return [fact for fact in known if fact[1] and (fact[0] == "needs you" or fact[1] != need)]


def _exit_code(job: JobStatus) -> str:
    if job.exit_code is None:
        return ""
    differs = job.program_exit_code not in (None, job.exit_code)
    return f", exit code {job.exit_code}" + f" (its program's: {job.program_exit_code})" * differs


def _worker_facts(worker: WorkerStatus) -> list[Fact]:
    provider = None if (worker.provider or "").startswith("backend:") else worker.provider
    agent = [worker.backend, worker.model, provider and f"provider {provider}"]
    if worker.seconds_since_output is not None:
        agent.append(f"activity unknown, quiet for {duration(worker.seconds_since_output)}")
    if worker.state == "running" and not worker.holds_slot:
        agent.append("resting, holds no slot")
    retry = worker.retry_at and f"in {duration(worker.retry_at - time.time())}"
    answer = f"orca-ctl answer {worker.session} --question"
    is_held_up = worker.task_delivered is False and worker.activity == "needs_input"
    base = worker.base_sha and f", from {worker.base_sha[:12]}"
    return [
        ("task", "not yet delivered" if is_held_up else None, YELLOW),
        ("question", worker.question, YELLOW),
        ("screen", jobs.dialog(worker), PLAIN),
        ("answer", worker.question_id and f"{answer} {worker.question_id} ANSWER", PLAIN),
        ("doing", worker.current_step, PLAIN),
        ("overlap", "\n".join(jobs.overlap_warnings([worker])), YELLOW),
        ("error", worker.agent_error, RED),
        ("retry", retry or None, YELLOW),
        ("said", worker.last_message, PLAIN),
        ("report", _report(worker), PLAIN),
        ("git", _git(worker), RED if jobs.is_empty_handed(worker) else PLAIN),
        ("check", worker.verify_output, PLAIN),
        ("fix", _fix_rounds(worker), PLAIN),
        ("PR", _pull_request(worker), PLAIN),
        ("branch", worker.remote_branch and f"{worker.remote_branch}{base or ''}", PLAIN),
        ("agent", ", ".join(filter(None, agent)), PLAIN),
        ("sandbox", worker.sandbox and in_words(worker.sandbox), PLAIN),
    ]


def _report(worker: WorkerStatus) -> str:
    said = worker.report or {}
    rest = [f"{key}: {value}" for key, value in said.items() if key != "status" and value]
    return "\n".join([worker.reported or worker.report_problem or "none yet", *rest])


def _git(worker: WorkerStatus) -> str:
    parts = [f"merged into {worker.merged_into}"] if worker.merged_into else []
    if worker.cleaned_up:
        return ", ".join([*parts, "cleaned up"])
    if jobs.is_empty_handed(worker):
        parts.append("done, but NOTHING IS COMMITTED")
    elif worker.commits_ahead is not None:
        parts.append(f"{count(worker.commits_ahead, 'commit')} ahead")
    if worker.commits_ahead:
        parts.append("pushed" if worker.pushed else "not pushed")
    if worker.checking and worker.verified is None:
        parts.append("checking")
    elif worker.verified is not None:
        parts.append("verified" if worker.verified else f"VERIFY FAILED ({worker.verify_failure})")
    if worker.dirty_files is not None:
        parts.append(count(worker.dirty_files, "dirty file"))
    return ", ".join(filter(None, [*parts, worker.git_problem])) or "unknown"


def _fix_rounds(worker: WorkerStatus) -> str | None:
    if not worker.fix_rounds:
        return None
    used = f"{worker.fix_rounds_used} of {count(worker.fix_rounds, 'round')} used"
    return "; ".join(filter(None, [used, jobs.fix_obstacle(worker)]))


def _pull_request(worker: WorkerStatus) -> str | None:
    if worker.pr_number:
        return f"#{worker.pr_number} {worker.pr_state} {worker.pr_url or ''}"
    return f"{worker.pr_state}: {worker.pr_problem}" if worker.pr_problem else worker.pr_state
