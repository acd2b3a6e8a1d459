"""Sending a failed check back to the agent, at most once for each commit."""

from node_agent.jobs.registry import Job
from node_agent.protocol.agents import Send
from node_agent.protocol.errors import LOCK_BUSY, Exit, OrcaError
from node_agent.protocol.outcomes import outcome_before_checks
from node_agent.protocol.quota import QUOTA_CODES
from node_agent.protocol.workers import WorkerStatus
from node_agent.system.context import Context
from node_agent.workers import send
from node_agent.workers.agents import state
from node_agent.workers.results import checks, verifications
from node_agent.workers.results.checks import Checks, FixRound


def advance(job: Job, plan: Checks, worker: WorkerStatus, context: Context) -> bool:
    """Open a round if none is open, and try to send it. Return False if it has to wait."""
    current = plan.open_round
    if current is None:
        assert worker.tip_sha is not None
        plan.rounds.append(current := FixRound(worker.tip_sha))
        checks.write(job, plan)
    # A successor of this process repeats the same operation, which `send` does not type again.
    operation_id = f"fix:{current.commit}"
    was_typed = state.read(job).message(operation_id) is not None
    still_stands = worker.tip_sha == current.commit and outcome_before_checks(worker) == "done"
    if not (was_typed or still_stands):
        plan.rounds.pop()  # The worker has been given other work meanwhile.
        checks.write(job, plan)
        return True
    before = (current.is_settled, current.obstacle)
    try:
        request = Send(
            session=job.session,
            operation_id=operation_id,
            text=_message(job, plan, current.commit),
            limits=plan.limits,
            max_workers=plan.max_workers,
        )
        send.send(job, request, context)
        current.is_settled, current.obstacle = True, None
    except OrcaError as error:
        current.is_settled, current.obstacle = not _passes_with_time(error), error.message
    if (current.is_settled, current.obstacle) != before:
        checks.write(job, plan)
    return current.is_settled


def _passes_with_time(error: OrcaError) -> bool:
    is_full = error.exit_code in (Exit.FULL, Exit.PM_FULL)
    return is_full or any(code.matches(error) for code in (LOCK_BUSY, *QUOTA_CODES))


def _message(job: Job, plan: Checks, commit: str) -> str:
    result = verifications.read(job, commit)
    failure, output = (result.failure, result.output) if result else ("it failed", None)
    paragraphs = [
        f"Your commit {commit[:12]} did not pass its check: {failure}.",
        f"It printed:\n\n{output}" if output else "It printed nothing.",
        "Fix the cause, commit the result, and write STATUS.json again as you did before. "
        "If you cannot fix it, report that you are blocked, and why. "
        f"This is fix round {plan.rounds_sent + 1} of {plan.max_fix_rounds}.",
    ]
    return "\n\n".join(paragraphs)
