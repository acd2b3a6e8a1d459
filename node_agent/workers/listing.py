"""The workers on this host: which one has a name, and which of them take up a slot."""

import os
from functools import cached_property

from node_agent.jobs import registry, state
from node_agent.jobs.registry import Job
from node_agent.protocol.agents import AgentActivity
from node_agent.protocol.errors import OrcaError
from node_agent.workers import record, report
from node_agent.workers.agents import activity


class Worker:
    """A worker's state. Each part is read when it is first used, and not again."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.record = job.try_read(record.FILE, record.WorkerRecord)

    @cached_property
    def verdict(self) -> state.Verdict:
        return state.judge(self.job)

    @cached_property
    def agent(self) -> AgentActivity:
        try:
            return activity.read(self.job)
        except (OSError, OrcaError):
            return AgentActivity(activity="unknown")

    @cached_property
    def report(self) -> report.Report:
        return report.read(self.record, self.agent) if self.record else report.Report()

    @property
    def is_done_and_idle(self) -> bool:
        """Whether it is done and idle. It can take a follow-up, but counts against no limit."""
        return self.agent.activity == "idle" and self.report.status == "done"

    @property
    def holds_slot(self) -> bool:
        return self.verdict.is_live and not self.is_done_and_idle

    @property
    def holds_name(self) -> bool:
        """Whether it keeps its name: it does until cleanup, as users find its work by name."""
        return self.verdict.is_live or not self.record or os.path.lexists(self.record.worktree.path)


def live() -> list[Worker]:
    workers = (Worker(job) for job in registry.unfinished() if job.has(record.FILE))
    # A launch that was abandoned started nothing, and the next admission undoes it.
    return [w for w in workers if w.verdict.is_live and not w.verdict.abandoned]


def named(session: str) -> Worker | None:
    """Return the worker that holds this name, if one does."""
    workers = (Worker(job) for job in registry.named(session) if job.has(record.FILE))
    latest = next((worker for worker in workers if not worker.verdict.abandoned), None)
    return latest if latest and latest.holds_name else None
