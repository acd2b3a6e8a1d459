"""What a worker's agent is doing. Reading it costs one small file."""

import zlib

from node_agent.jobs.registry import Job
from node_agent.protocol.agents import AgentActivity
from node_agent.protocol.errors import OrcaError
from node_agent.workers.agents import state


def read(job: Job) -> AgentActivity:
    try:
        known = state.read(job)
    except OrcaError as error:
        return AgentActivity(activity="unknown", error=error.message)
    found = AgentActivity(
        activity=known.activity,
        since=known.since,
        task_delivered=known.task_delivered,
        last_message=known.last_message,
        question=known.question,
        screen=known.screen,
        error=known.error,
        retry_at=known.retry_at,
        follow_up_at=known.follow_up_at,
    )
    if known.activity == "idle" and not known.error:
        found.background_tasks = known.background_tasks
        found.question = None if known.background_tasks else known.closing_question
    if found.question:
        # The moment at which it was asked tells it from an earlier question in the same words.
        found.question_id = f"{zlib.crc32(f'{job.id} {known.since}'.encode()):08x}"
    if known.activity == "unknown":
        from node_agent.jobs import runners

        found.seconds_since_output = runners.terminal_of(job).idle_seconds()
    return found
