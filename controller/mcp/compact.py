"""Shortens replies, because an agent pays for every token."""

from typing import Any

import msgspec

from controller.fleet.survey import NodeView
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.landing import Landing
from node_agent.protocol.status import Machine
from node_agent.protocol.wait import Waited

_OVERVIEW_BYTES = 3900
_OVERVIEW_MESSAGE_CHARS = 80
_OVERVIEW_FIELDS = (
    "session",
    "state",
    "exit_code",
    "needs_you",
    "queue",
    "sweep",
    "percent",
    "progress_of",
    "activity",
    "current_step",
    "question_id",
    "reported",
    "verified",
    "merged_into",
)
_OUTCOME_FIELDS = (
    *_OVERVIEW_FIELDS,
    *("note", "latest_line", "last_message", "question", "screen", "agent_error", "report"),
)
_SAID_ONLY_IF_TRUE = ("dismissed", "superseded", "time_limit_reached")
_OURS = "[remote-fleet] "
_GIB = 1 << 30


def without_blanks(value: object) -> dict[str, Any]:
    fields = msgspec.to_builtins(value)
    return {
        name: field
        for name, field in fields.items()
        if field not in (None, [], "", {}) and (field or name not in _SAID_ONLY_IF_TRUE)
    }


def status(full: NodeView, is_overview: bool, *, cut_tails: bool) -> dict[str, Any]:
    assert full.machine is not None
    jobs = [_overview(job) if is_overview else without_blanks(job) for job in full.jobs]
    reply = {"nodes": [_machine(full.machine)], "jobs": jobs, "more_jobs": full.more_jobs}
    if full.left_out:
        reply["left_out"] = full.left_out
    if cut_tails:
        _share_out_tails(reply)
    return reply


def waited(one: Waited) -> dict[str, Any]:
    job = without_blanks(one.job) if one.job else {}
    kept = {name: value for name, value in job.items() if name in _OUTCOME_FIELDS}
    return {"session": one.session, "outcome": one.outcome, **kept}


def landing(one: Landing) -> dict[str, Any]:
    """Leave out the output of the commands that passed, and a cleanup's routine details."""
    failed = [result for result in one.verification if result.exit_code]
    fields = without_blanks(msgspec.structs.replace(one, verification=failed))
    if cleanup := fields.get("cleanup"):
        kept = ("state", "rescue_refs", "kept_directory", "warnings")
        fields["cleanup"] = {name: cleanup[name] for name in kept if cleanup[name]}
    return fields


def _overview(job: JobStatus) -> dict[str, Any]:
    fields = without_blanks(job)
    kept = (*_OVERVIEW_FIELDS, "log_tail", "log_tail_source")
    brief = {name: fields[name] for name in kept if name in fields}
    if overlaps := fields.get("overlaps"):
        brief["overlaps_with"] = sorted({name for names in overlaps.values() for name in names})
    if step := brief.get("current_step"):
        brief["current_step"] = step[:_OVERVIEW_MESSAGE_CHARS]
    if job.needs_you:
        brief["needs_you"]["message"] = job.needs_you.message[:_OVERVIEW_MESSAGE_CHARS]
    return brief | ({"leftovers": len(job.leftovers)} if job.leftovers else {})


def _machine(machine: Machine) -> dict[str, Any]:
    brief: dict[str, Any] = {
        "node": machine.node,
        "cores": machine.cores,
        "load": round(machine.load[0], 1),
        "free_memory_gib": machine.memory_available_bytes // _GIB,
        "free_disk_gib": machine.disk_free_bytes // _GIB,
    }
    if machine.gpus:
        brief["gpus"] = len(machine.gpus)
        brief["free_gpus"] = [gpu.index for gpu in machine.gpus if gpu.free]
    return brief | ({"gpus_error": machine.gpus_error[:200]} if machine.gpus_error else {})


def _share_out_tails(reply: dict[str, Any]) -> None:
    """Give each job an equal part of the room that the rest of the reply leaves."""
    jobs = [job for job in reply["jobs"] if "log_tail" in job]
    # A log's first and last lines say no more than the job's state.
    tails = [[line for line in job["log_tail"] if not line.startswith(_OURS)] for job in jobs]
    for job in jobs:
        job["log_tail"] = []
    room = (_OVERVIEW_BYTES - _size(reply)) // max(len(jobs), 1)
    for job, tail in zip(jobs, tails, strict=True):
        while len(tail) > 1 and _size(tail) > room:
            del tail[0]
        while tail and len(tail[0]) > 1 and (excess := _size(tail) - room) > 0:
            # A character takes at most six bytes in JSON.
            tail[0] = tail[0][: -(excess // 6 + 2)] + "…"
        job["log_tail"] = tail


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
