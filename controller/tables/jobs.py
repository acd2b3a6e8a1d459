"""The table of jobs, with what needs the PM on top."""

import time
from collections import Counter

from controller.tables import queue, slurm
from controller.tables.layout import (
    BOLD,
    CYAN,
    DIM,
    GREEN,
    PLAIN,
    RED,
    YELLOW,
    Cell,
    Page,
    count,
    duration,
)
from node_agent.protocol.attention import GROUPS, Group, group_of
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.store.text import some_of

STUCK, TO_REVIEW, UNDER_WAY, TO_CLEAN_UP, HISTORY = range(len(GROUPS))

_HEADER = ("", "SESSION", "NODE", "STATE", "TIME", "AGENT", "REPORT", "GIT", "LATEST")
_MARKS = {STUCK: ("!", RED), TO_REVIEW: ("*", GREEN)}
_STYLES = {
    **dict.fromkeys(("failed", "orphaned", "auth_failed"), RED),
    **dict.fromkeys(("needs_input", "blocked", "rate_limited", "unknown"), YELLOW),
    **dict.fromkeys(("running", "working", "starting"), CYAN),
    **dict.fromkeys(("succeeded", "done"), GREEN),
}
_SHOWN_IN_COLUMNS = ("failed", "crashed", "nothing_committed")
_WIDE = 120
_DIALOG_LINES = 12


def ranked(jobs: list[JobStatus]) -> list[tuple[int, JobStatus]]:
    """Pair each job with its rank, and sort by rank and then latest first."""
    latest_first = sorted(jobs, key=lambda job: (job.started_at or "", job.job_id), reverse=True)
    latest_first.sort(key=queue.place_in_table)
    pairs = [(GROUPS.index(group_of(job)), job) for job in latest_first]
    return sorted(pairs, key=lambda pair: pair[0])


def add_table(page: Page, jobs: list[tuple[int, JobStatus]], *, with_nodes: bool) -> None:
    is_wide = page.width >= _WIDE
    rows = []
    for rank, job in jobs:
        worker = job if isinstance(job, WorkerStatus) else None
        row = [
            _MARKS.get(rank, ("", PLAIN)),
            (job.session, BOLD),
            (job.node if with_nodes else "", PLAIN),
            state(job),
            ("" if job.elapsed_seconds is None else duration(job.elapsed_seconds), PLAIN),
            ((worker.backend or "") if worker and is_wide else "", PLAIN),
            report(worker) if worker else ("", PLAIN),
            git(worker) if worker else ("", PLAIN),
            (latest(job), PLAIN),
        ]
        rows.append([(text, DIM) for text, _ in row] if rank == HISTORY else row)
    page.table(_HEADER, rows, spill=sum(rank < TO_CLEAN_UP for rank, _ in jobs))


def state(job: JobStatus) -> Cell:
    """Return the job's state, or for a live worker its activity, which says more."""
    word: str = job.state
    if isinstance(job, WorkerStatus) and word == "running" and job.activity != "unknown":
        word = job.activity or word
    code = f" ({job.exit_code})" if word == "failed" and job.exit_code is not None else ""
    return word.replace("_", " ") + code, _STYLES.get(word, PLAIN)


def report(worker: WorkerStatus) -> Cell:
    if worker.reported:
        return worker.reported, _STYLES.get(worker.reported, PLAIN)
    return "-", DIM


def git(worker: WorkerStatus) -> Cell:
    if worker.cleaned_up:
        return "merged, cleaned up" if worker.merged_into else "cleaned up", DIM
    if worker.merged_into:
        return f"merged, {worker.dirty_files} dirty" if worker.dirty_files else "merged", PLAIN
    if worker.commits_ahead is None:
        return "unknown", DIM
    if is_empty_handed(worker):
        words, style = ["NO COMMITS"], RED
    else:
        pushed = " pushed" if worker.pushed and worker.commits_ahead else ""
        words, style = [f"+{worker.commits_ahead}{pushed}"], PLAIN
    if worker.checking:
        words, style = [*words, "checking"], CYAN
    elif worker.verified:
        words.append("verified")
    elif worker.verify_failure:
        words, style = [*words, "VERIFY FAILED"], RED
    if worker.fix_rounds_used:
        words.append(f"fix {worker.fix_rounds_used}/{worker.fix_rounds}")
    if worker.dirty_files:
        words.append(f"{worker.dirty_files} dirty")
    if worker.pr_state not in (None, "none"):
        number = f"#{worker.pr_number}" if worker.pr_number else "PR"
        words.append(f"{number} {worker.pr_state}")
    return ", ".join(words), style


def is_empty_handed(worker: WorkerStatus) -> bool:
    return worker.needs_you is not None and worker.needs_you.reason == "nothing_committed"


def progress(job: JobStatus) -> str:
    percent = "" if job.percent is None else f"{job.percent:.0f}%"
    left = "" if job.seconds_left is None else f"{duration(job.seconds_left)} left"
    figures = ", ".join(filter(None, (percent, left)))
    return f"{job.progress_of}: {figures}" if figures and job.progress_of else figures


def latest(job: JobStatus) -> str:
    """Return the most important news of a job, on one line."""
    parts = [job.note, need(job), slurm.in_row(job), *queue.news(job)]
    if job.leftovers:
        parts.append(f"left running: {', '.join(process.name for process in job.leftovers)}")
    if isinstance(job, WorkerStatus):
        parts += _news(job)
    else:
        parts += [progress(job), job.latest_line]
    return " · ".join(" ".join(part[:400].split()) for part in dict.fromkeys(parts) if part)


def need(job: JobStatus) -> str | None:
    """Say why the job needs you, unless its state, report and commits already show that."""
    if job.needs_you is None:
        return None
    state_hides_crash = job.needs_you.reason == "crashed" and job.state == "succeeded"
    if job.needs_you.reason in _SHOWN_IN_COLUMNS and not state_hides_crash:
        return None
    return job.needs_you.message


def _news(worker: WorkerStatus) -> list[str | None]:
    said = worker.report or {}
    if worker.activity == "needs_input":
        return [worker.question or f"orca-ctl status {worker.session}"]
    if worker.fix_obstacle:
        return [fix_obstacle(worker)]
    if worker.background_tasks and worker.reported != "done":
        return [f"waiting for its background tasks: {', '.join(worker.background_tasks)}"]
    if worker.agent_error:
        retry = worker.retry_at and f"retry in {duration(worker.retry_at - time.time())}"
        return [retry or None, worker.agent_error]
    if worker.reported in ("blocked", "failed") and said.get("blocker"):
        return [str(said["blocker"])]
    is_under_way = worker.reported == "running" and worker.activity != "idle"
    action = str(said["current_action"]) if is_under_way and said.get("current_action") else None
    if action or worker.current_step:
        return [worker.current_step, action]
    quiet = worker.seconds_since_output
    silence = None if quiet is None else f"quiet for {duration(quiet)}"
    return [silence, worker.last_message or (worker.latest_line if has_plain_log(worker) else None)]


def fix_obstacle(worker: WorkerStatus) -> str | None:
    verb = "waits" if worker.checking else "was not sent"
    return worker.fix_obstacle and f"its fix round {verb}: {worker.fix_obstacle}"


def overlap_warnings(jobs: list[JobStatus]) -> list[str]:
    """Return a line for each group of workers that change the same files."""
    paths_by_group: dict[tuple[str, ...], dict[str, None]] = {}
    for job in jobs:
        for path, others in job.overlaps.items() if isinstance(job, WorkerStatus) else ():
            paths_by_group.setdefault(tuple(sorted([job.session, *others])), {})[path] = None
    return [
        f"{', '.join(first)} and {last} {'all' if first[1:] else 'both'} change {some_of([*paths])}"
        for (*first, last), paths in sorted(paths_by_group.items())
    ]


def has_plain_log(job: JobStatus) -> bool:
    """Return whether the log is plain lines. An agent's is a redrawn screen, and says little."""
    return not isinstance(job, WorkerStatus) or job.activity in (None, "unknown")


def dialog(worker: WorkerStatus) -> str:
    """Return the dialog: all of a start-up screen, or later the last lines of the screen."""
    lines = (worker.screen or "").splitlines()
    return "\n".join(lines[-_DIALOG_LINES:] if worker.task_delivered else lines)


def headline(counts: Counter[Group]) -> list[Cell]:
    stuck = counts["needs_you"]
    cells = [
        (stuck, f"{stuck} need{'s' * (stuck == 1)} you (!)", RED),
        (counts["to_review"], f"{counts['to_review']} to review (*)", GREEN),
        (counts["under_way"], f"{counts['under_way']} under way", CYAN),
        (counts["to_clean_up"], f"{counts['to_clean_up']} to clean up", PLAIN),
        (counts["earlier"], count(counts["earlier"], "earlier job"), DIM),
    ]
    return [(text, style) for number, text, style in cells if number] or [("no jobs", DIM)]
