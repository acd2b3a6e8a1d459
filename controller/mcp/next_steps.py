"""The tool call that usually comes next, which a reply gives as `next`."""

from collections.abc import Sequence
from typing import Any

from node_agent.protocol import attention
from node_agent.protocol.agents import AgentActivity
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.landing import MERGE_CONFLICT, VERIFY_FAILED, Landing
from node_agent.protocol.outcomes import outcome_of
from node_agent.protocol.workers import WorkerStatus

Call = dict[str, Any]


def call(tool: str, *, add: str | None = None, **arguments: object) -> Call:
    """Describe a call. `add` names an argument whose value only the caller can choose."""
    given = {name: value for name, value in arguments.items() if value is not None}
    return {"tool": tool, "arguments": given} | ({"add": add} if add else {})


def wait_for(sessions: Sequence[str], host: str | None = None) -> Call:
    any_one = len(sessions) > 1 or None
    return call("orca_wait", host=host, sessions=list(sessions), any_one=any_one)


def for_job(job: JobStatus) -> Call | None:
    """Return what to do about a job that has ended or needs you, if there is anything."""
    outcome = outcome_of(job)
    here: dict[str, Any] = {"host": job.node, "session": job.session}
    if outcome in ("failed", "crashed") and job.state != "running":
        return call("orca_logs", **here) if job.log_path else None
    if not isinstance(job, WorkerStatus) or job.cleaned_up or outcome is None:
        return None
    if job.state == "running" and job.question_id and outcome != "done":
        return _answer(job.node, job.session, job.question_id)
    if job.merged_into and not job.needs_you:
        return call("orca_cleanup", **here)
    if (outcome == "done" and not job.verify_failure) or job.state != "running":
        return call("orca_diff", **here)
    if job.activity in ("needs_input", "auth_failed"):
        return call("orca_logs", **here, screen=True)
    return call("orca_send", **here, add="text")


def for_agent(agent: AgentActivity, host: str, session: str) -> Call:
    """Return what follows a spawn, a message or an answer: a further question, or waiting."""
    if agent.question_id and agent.activity == "needs_input":
        return _answer(host, session, agent.question_id)
    return wait_for([session], host)


def for_jobs(jobs: Sequence[JobStatus]) -> Call | None:
    """Return the most pressing step: questions, other problems, review, and then waiting."""
    current = [job for job in jobs if attention.group_of(job) != "earlier"]
    current.sort(key=lambda job: not (job.needs_you and job.needs_you.reason == "question"))
    for group in ("needs_you", "to_review"):
        for job in current:
            if attention.group_of(job) == group and (step := for_job(job)):
                return step
    if under_way := [job for job in current if attention.group_of(job) == "under_way"]:
        hosts = {job.node for job in under_way}
        names = list(dict.fromkeys(job.session for job in under_way))
        return wait_for(names, hosts.pop() if len(hosts) == 1 else None)
    return next(filter(None, map(for_job, current)), None)


def for_landing(one: Landing, options: dict[str, Any]) -> Call | None:
    """Return what to do about a worker that did not land with these options."""
    if one.fix_sent:
        return wait_for([one.session], one.node)
    is_fixable = one.problem and one.problem.code in (MERGE_CONFLICT.name, VERIFY_FAILED.name)
    if is_fixable and not options.get("fix"):
        return call("orca_land", host=one.node, sessions=[one.session], **options, fix=True)
    return None


def _answer(host: str, session: str, question_id: str) -> Call:
    return call("orca_answer", host=host, session=session, question_id=question_id, add="answer")
