"""Shortens replies, because an agent pays for every token."""

import re
from collections import Counter
from typing import Any

import msgspec

from controller.fleet.survey import FleetStatus, NodeView
from controller.mcp import next_steps
from node_agent.protocol import attention
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.landing import Landing
from node_agent.protocol.outcomes import outcome_of
from node_agent.protocol.status import Machine
from node_agent.protocol.wait import Waited
from node_agent.protocol.workers import WorkerStatus

# What an overview aims at: for twenty jobs with their logs, and for ten workers.
_OVERVIEW_BYTES = 3900
_WORKERS_OVERVIEW_BYTES = 2450
# The lengths to which an overview cuts messages. It takes the first that fits.
_MESSAGE_CHARS = (160, 120, 80, 60, 40, 30, 20)
_DIALOG_LINES = 20
_OVERVIEW_FIELDS = (
    "session",
    "state",
    "exit_code",
    "needs_you",
    "queue",
    "sweep",
    "slurm",
    "percent",
    "progress_of",
    "activity",
    "commits_ahead",
    "last_message",
    "current_step",
    "question_id",
    "reported",
    "checking",
    "verified",
    "merged_into",
)
_OUTCOME_FIELDS = (
    *_OVERVIEW_FIELDS,
    *("note", "latest_line", "question", "screen", "agent_error", "report"),
    *("verify_output", "fix_rounds_used", "fix_obstacle"),
)
_SAID_ONLY_IF_TRUE = ("dismissed", "superseded", "time_limit_reached", "checking")
_OURS = "[remote-fleet] "
_FRAME = re.compile("[\\u2500-\\u259f]")  # Box drawing and blocks.
# All up to the last line with the bullet that Claude Code or Codex puts on a step, above a list.
_CONVERSATION = re.compile(r"\A.*^ *[●⎿•][^\n]*(?=.*\b1\. )", re.DOTALL | re.MULTILINE)
_GIB = 1 << 30


def without_blanks(value: object) -> dict[str, Any]:
    fields = msgspec.to_builtins(value)
    return {
        name: field
        for name, field in fields.items()
        if field not in (None, [], "", {}) and (field or name not in _SAID_ONLY_IF_TRUE)
    }


def status(found: FleetStatus, is_overview: bool, *, whole_tails: bool) -> dict[str, Any]:
    """Describe the nodes and their jobs. `whole_tails` means that the caller asked for logs."""
    reply: dict[str, Any] = {
        "nodes": [_node(view) for view in found.nodes],
        "jobs": [_job(job, with_terminal=whole_tails) for job in found.jobs],
        "more_jobs": any(view.more_jobs for view in found.nodes),
    }
    if left_out := found.counts() - Counter(map(attention.group_of, found.jobs)):
        reply["left_out"] = dict(left_out)
    if step := next_steps.for_jobs(found.jobs):
        reply["next"] = step
    if not is_overview:
        return reply
    jobs = reply["jobs"]
    are_workers = all(isinstance(job, WorkerStatus) for job in found.jobs)
    limit = _WORKERS_OVERVIEW_BYTES if are_workers else _OVERVIEW_BYTES
    for chars in _MESSAGE_CHARS:
        reply["jobs"] = [_overview(job, chars, with_node=len(found.nodes) > 1) for job in jobs]
        if _size(reply) <= limit:
            break
    for brief, job in zip(reply["jobs"], jobs, strict=True):
        brief |= {name: job[name] for name in ("log_tail", "log_tail_source") if name in job}
    if not whole_tails:
        _share_out_tails(reply, limit)
    return reply


def waited(one: Waited) -> dict[str, Any]:
    job = _job(one.job) if one.job else {}
    kept = {name: value for name, value in job.items() if name in _OUTCOME_FIELDS}
    if one.job and (step := next_steps.for_job(one.job)):
        kept["next"] = step
    return {"session": one.session, "node": one.node, "outcome": one.outcome, **kept}


def is_asking(one: Waited) -> bool:
    """Return whether the wait ended on a question that orca_answer can answer."""
    is_open = isinstance(one.job, WorkerStatus) and one.job.question_id is not None
    return is_open and one.outcome == "needs_input"


def landing(one: Landing, step: next_steps.Call | None) -> dict[str, Any]:
    """Leave out the output of the commands that passed, and a cleanup's routine details."""
    failed = [result for result in one.verification if result.exit_code]
    fields = without_blanks(msgspec.structs.replace(one, verification=failed))
    if cleanup := fields.get("cleanup"):
        kept = ("state", "rescue_refs", "unmerged_ref", "kept_directory", "warnings")
        fields["cleanup"] = {name: cleanup[name] for name in kept if cleanup[name]}
    return fields | ({"next": step} if step else {})


def _job(job: JobStatus, *, with_terminal: bool = False) -> dict[str, Any]:
    """Return a job's fields. An agent's terminal is mostly spinners and frames, so it is left out.

    It stays if the agent has no other way to speak, or has died, which only the terminal explains.
    """
    fields = without_blanks(job)
    if job.slurm:
        fields["slurm"] = without_blanks(job.slurm)
    if not isinstance(job, WorkerStatus):
        return fields
    is_plain_program = job.backend == "custom" or job.one_shot or job.activity == "unknown"
    has_died = job.state != "running" and outcome_of(job) in ("failed", "crashed")
    if not (with_terminal or is_plain_program or has_died):
        for name in ("log_tail", "log_tail_source", "latest_line"):
            fields.pop(name, None)
    if job.screen and job.task_delivered:
        fields["screen"] = _dialog(job.screen)
    return fields


def _dialog(screen: str) -> str:
    """Return the end of a screen, without its frames or the conversation above the dialog."""
    below = _CONVERSATION.sub("", screen).strip("\n") or screen
    lines = (_FRAME.sub("", line).rstrip() for line in below.splitlines())
    return "\n".join([line for line in lines if line][-_DIALOG_LINES:])


def _overview(job: dict[str, Any], chars: int, *, with_node: bool) -> dict[str, Any]:
    """Keep a job's main fields, and the one message that says most, cut to `chars`."""
    brief = {name: job[name] for name in ("node",) * with_node + _OVERVIEW_FIELDS if name in job}
    last_message, step = brief.pop("last_message", None), brief.pop("current_step", None)
    if need := brief.get("needs_you"):
        brief["needs_you"] = need | {"message": _cut(need["message"], chars)}
    elif step:
        brief["current_step"] = _cut(step, chars)
    elif last_message:
        brief["last_message"] = _cut(last_message, chars)
    if brief.get("commits_ahead") == 0:
        del brief["commits_ahead"]
    for name in ("overlaps", "leftovers"):  # Naming the session gives the lists.
        if name in job:
            brief[name] = len(job[name])
    return brief


def _cut(text: str, chars: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= chars else line[: chars - 1] + "…"


def _node(view: NodeView) -> dict[str, Any]:
    if view.machine:
        return _machine(view.machine)
    assert view.error is not None
    # Its jobs are listed as they were last seen.
    return {"node": view.node, "status": view.status, "error": view.error.message}


def _machine(machine: Machine) -> dict[str, Any]:
    brief: dict[str, Any] = {
        "node": machine.node,
        "cores": machine.cores,
        "load": round(machine.load[0], 1),
        "free_memory_gib": machine.memory_available_bytes // _GIB,
        "free_disk_gib": machine.disk_free_bytes // _GIB,
    }
    if machine.runner != "tmux":
        brief["runner"] = machine.runner
    if machine.gpus:
        brief["gpus"] = len(machine.gpus)
        brief["free_gpus"] = [gpu.index for gpu in machine.gpus if gpu.free]
    return brief | ({"gpus_error": machine.gpus_error[:200]} if machine.gpus_error else {})


def _share_out_tails(reply: dict[str, Any], limit: int) -> None:
    """Give each job an equal part of the room that the rest of the reply leaves."""
    jobs = [job for job in reply["jobs"] if "log_tail" in job]
    # A log's first and last lines say no more than the job's state.
    tails = [[line for line in job["log_tail"] if not line.startswith(_OURS)] for job in jobs]
    for job in jobs:
        job["log_tail"] = []
    room = (limit - _size(reply)) // max(len(jobs), 1)
    for job, tail in zip(jobs, tails, strict=True):
        while len(tail) > 1 and _size(tail) > room:
            del tail[0]
        while tail and len(tail[0]) > 1 and (excess := _size(tail) - room) > 0:
            # A character takes at most six bytes in JSON.
            tail[0] = tail[0][: -(excess // 6 + 2)] + "…"
        job["log_tail"] = tail


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
