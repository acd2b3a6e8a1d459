"""Landing one worker. `Fleet.land` takes several, on any nodes."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from controller.client.agents import AgentClient
from controller.client.jobs import JobClient
from node_agent.protocol.delivery import Inspect
from node_agent.protocol.outcomes import Outcome, outcome_of

if TYPE_CHECKING:
    from controller.workers.landing import LandOptions
    from node_agent.protocol.landing import Landing


class LandingClient(AgentClient, JobClient):
    def spawned_at(self, session: str) -> float:
        """Return when the worker was admitted, in epoch seconds by its node's clock."""
        return self._call(Inspect(session)).started_at

    def land(self, session: str, options: LandOptions, local_project: str | None) -> Landing:
        from controller.workers.handle import WorkerHandle
        from controller.workers.landing import land

        worker = WorkerHandle(self._connection, session, local_project)
        return land(worker, options, partial(self._outcome, session), partial(self.send, session))

    def _outcome(self, session: str) -> Outcome | None:
        jobs = self.status(session, job_limit=1, include_gpus=False).jobs
        return outcome_of(jobs[0]) if jobs else None
