"""What a key can do to a row: when it applies, what it asks first, and the call that it makes.

Each call names the job by its id, so that it cannot reach a later job of the same name.
"""

from collections.abc import Callable
from typing import NamedTuple

from controller import JobStatus, Node, WorkerStatus
from controller.tables.delivery import describe_cleanup, describe_landing
from controller.tables.layout import count
from controller.ui.rows import key_of
from controller.ui.views import choices
from node_agent.protocol.jobs import DEFAULT_GRACE_SECONDS
from node_agent.protocol.outcomes import outcome_before_checks

# These need something other than a glance.
_NOT_DISMISSED = ("question", "no_report", "agent_error", "held", "unknown", "leftovers")


class Outcome(NamedTuple):
    text: str
    went_well: bool = True


class Action(NamedTuple):
    key: str
    verb: str
    # What the row shows meanwhile.
    doing: str
    help: str
    applies: Callable[[JobStatus], bool]
    # Returns the text of the dialog that comes first.
    explain: Callable[[JobStatus], str]
    # Is given the job as it was when the dialog opened, and what was typed there.
    perform: Callable[[Node, JobStatus, str], Outcome]
    # If set, the dialog takes text and shows this hint. Otherwise it takes yes or no.
    placeholder: str | None = None


def can_attach(job: JobStatus) -> bool:
    is_batch_job = job.slurm is not None and not isinstance(job, WorkerStatus)
    return job.state == "running" and not job.sweep and not is_batch_job


def _id(job: JobStatus) -> str:
    return key_of(job)[1]


def _is_live_worker(job: JobStatus) -> bool:
    return isinstance(job, WorkerStatus) and job.state == "running"


def _asks(job: JobStatus) -> bool:
    return isinstance(job, WorkerStatus) and job.state == "running" and bool(job.question_id)


def _question(job: JobStatus) -> str:
    assert isinstance(job, WorkerStatus)
    return "\n\n".join(filter(None, [job.question, choices(job)]))


def _answer(node: Node, job: JobStatus, text: str) -> Outcome:
    assert isinstance(job, WorkerStatus)
    answered = node.answer(_id(job), text, question_id=job.question_id)
    given = "; ".join([*answered.chosen, *filter(None, [answered.text])])
    if answered.confirmed:
        return Outcome(f"{job.session} was answered: {given}")
    return Outcome(f"The answer was typed, but {job.session} has not confirmed it: {given}", False)


def _last_words(job: JobStatus) -> str:
    said = job.last_message if isinstance(job, WorkerStatus) else None
    return f"It last said: {said}" if said else "It gets this as its next message."


def _send(node: Node, job: JobStatus, text: str) -> Outcome:
    if node.send(_id(job), text).confirmed:
        return Outcome(f"{job.session} has the message")
    return Outcome(f"The message was typed, but {job.session} has not confirmed it")


def _can_retry(job: JobStatus) -> bool:
    if job.superseded or (isinstance(job, WorkerStatus) and job.cleaned_up):
        return False
    if job.sweep:
        return bool(job.sweep.failed or job.sweep.stopped)
    # An undone launch has left nothing to run again.
    is_kept = job.tool == "orca-fleet" and bool(job.command or isinstance(job, WorkerStatus))
    return is_kept and job.state in ("failed", "stopped", "orphaned")


def _explain_retry(job: JobStatus) -> str:
    if job.sweep:
        points = count(job.sweep.failed + job.sweep.stopped, "point")
        return f"This queues again the {points} that failed or were stopped."
    if isinstance(job, WorkerStatus):
        return "This queues the worker again."
    return f"This queues its command again:\n{job.command}"


def _retry(node: Node, job: JobStatus, _text: str) -> Outcome:
    retried = node.retry(_id(job))
    what = f"{count(retried.queued, 'point')} of " if job.sweep else ""
    return Outcome(f"Queued {what}{job.session} again")


def _can_stop(job: JobStatus) -> bool:
    return job.state in ("queued", "running", "unknown") or bool(job.leftovers)


def _explain_stop(job: JobStatus) -> str:
    signals = f"TERM, and SIGKILL after {DEFAULT_GRACE_SECONDS:g} s"
    if job.sweep:
        return f"This ends the whole sweep ({job.sweep}). Running points get {signals}."
    if job.state == "queued":
        return "This takes it out of the queue."
    kept = " Its worktree and commits stay." * isinstance(job, WorkerStatus)
    return f"Its processes get {signals}.{kept}"


def _stop(node: Node, job: JobStatus, _text: str) -> Outcome:
    stopped = node.stop(_id(job))
    if failure := stopped.failure():
        raise failure
    did_something = stopped.was_running or stopped.cancelled or stopped.processes_ended
    return Outcome(
        f"Stopped {job.session}" if did_something else f"{job.session} had already ended"
    )


def _is_at_rest(job: JobStatus) -> bool:
    if not isinstance(job, WorkerStatus) or job.cleaned_up or job.superseded or _asks(job):
        return False
    return outcome_before_checks(job) is not None


def _can_land(job: JobStatus) -> bool:
    has_work = isinstance(job, WorkerStatus) and job.commits_ahead and not job.merged_into
    return bool(has_work) and _is_at_rest(job)


def _explain_land(job: JobStatus) -> str:
    assert isinstance(job, WorkerStatus)
    return (
        f"This merges its {count(job.commits_ahead or 0, 'commit')} into the branch that you have"
        " checked out, if its verify commands pass on the merge. The worker is then cleaned up."
        " Nothing is pushed."
    )


def _land(node: Node, job: JobStatus, _text: str) -> Outcome:
    (landing,) = node.land(_id(job)).workers
    landing.session = job.session
    return Outcome("\n".join(describe_landing(landing)), landing.problem is None)


def _explain_cleanup(_job: JobStatus) -> str:
    return (
        "This stops the worker, and removes its worktree and its branch on the node. Work that"
        " exists nowhere else is first saved in your repository."
    )


def _clean_up(node: Node, job: JobStatus, _text: str) -> Outcome:
    return Outcome("\n".join(describe_cleanup(node.cleanup(_id(job)))))


def _can_dismiss(job: JobStatus) -> bool:
    return job.needs_you is not None and job.needs_you.reason not in _NOT_DISMISSED


def _explain_dismiss(job: JobStatus) -> str:
    problem = job.needs_you.message if job.needs_you else ""
    return f"It will no longer be listed as needing you for this:\n{problem}"


def _dismiss(node: Node, job: JobStatus, _text: str) -> Outcome:
    node.status(_id(job), dismiss=True, include_gpus=False)
    return Outcome(f"Dismissed {job.session}")


ACTIONS = [
    Action(
        "a",
        "answer",
        "answering",
        "Answer a worker's question",
        _asks,
        _question,
        _answer,
        "yes, no, a choice's number, or your own words",
    ),
    Action(
        "s",
        "send",
        "sending",
        "Send a worker a message",
        _is_live_worker,
        _last_words,
        _send,
        "Your message",
    ),
    Action(
        "l",
        "land",
        "landing",
        "Verify and merge a finished worker's commits",
        _can_land,
        _explain_land,
        _land,
    ),
    Action(
        "r",
        "retry",
        "retrying",
        "Run again what failed or was stopped",
        _can_retry,
        _explain_retry,
        _retry,
    ),
    Action(
        "x", "stop", "stopping", "Stop what is running or queued", _can_stop, _explain_stop, _stop
    ),
    Action(
        "d",
        "dismiss",
        "dismissing",
        "Mark a failure as seen",
        _can_dismiss,
        _explain_dismiss,
        _dismiss,
    ),
    Action(
        "c",
        "clean up",
        "cleaning",
        "Remove a finished worker",
        _is_at_rest,
        _explain_cleanup,
        _clean_up,
    ),
]
