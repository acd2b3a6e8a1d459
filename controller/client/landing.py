"""Landing workers' commits in a branch of the PM's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from controller.client.agents import AgentClient
from controller.client.jobs import JobClient
from controller.jobs import matching
from node_agent.protocol.delivery import VERIFY_SECONDS, Inspect
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.landing import Landing, Landings, LandOptions
from node_agent.protocol.options import check_declared_limits, from_arguments
from node_agent.protocol.outcomes import Outcome, outcome_before_checks
from node_agent.protocol.workers import WorkerStatus


class LandingClient(AgentClient, JobClient):
    def land(
        self,
        sessions: str | Sequence[str],
        *,
        into: str | None = None,
        squash: bool = False,
        keep: bool = False,
        fix: bool = False,
        timeout_seconds: float = VERIFY_SECONDS,
        local_project: str | None = None,
    ) -> Landings:
        """Merge finished workers, oldest first, into the branch `into` or the current one.

        The branch moves only once a worker's verify commands have passed on the merged commit, and
        the worker is then cleaned up, unless `keep`. One that cannot land has a `problem`, and with
        `fix` its agent is sent the conflict or the failure. It never pushes. It is safe to repeat.
        """
        options = from_arguments(LandOptions, locals())
        names = matching.expand(self._connection, sessions, "open_workers")
        return land_oldest_first([(self, name) for name in names], options)

    def _outcome(self, session: str) -> Outcome | None:
        jobs = self.status(session, job_limit=1, include_gpus=False).jobs
        if not (jobs and isinstance(worker := jobs[0], WorkerStatus)):
            return None
        outcome = outcome_before_checks(worker)  # Landing runs the checks itself, on the merge.
        return "needs_input" if outcome == "idle" and worker.question else outcome


def land_oldest_first(
    workers: Sequence[tuple[LandingClient, str]],
    options: LandOptions,
    on_each: Callable[[Landing], None] | None = None,
) -> Landings:
    """Land each session through its node's client. `on_each` sees each result when it is known.

    Each worker is cleaned up while the next one lands, so `on_each` may be called on another
    thread, though never on two at once.
    """
    from controller.link.background import Background
    from controller.workers.handle import WorkerHandle
    from controller.workers.landing import as_problem, clean_up_after, land

    if not workers:
        raise USAGE("name at least one worker to land")
    check_declared_limits(options)
    results: list[Landing] = []

    def record(landing: Landing) -> None:
        results.append(landing)
        if on_each:
            on_each(landing)

    def finish(handle: WorkerHandle, landing: Landing) -> None:
        clean_up_after(handle, options, landing)
        record(landing)

    spawned = []
    for client, session in workers:
        handle = WorkerHandle(client._connection, session, options.local_project)
        try:
            work = client._call(Inspect(session, record_only=True))
            spawned.append((work.started_at, client, handle))
        except OrcaError as error:
            record(Landing(session=session, node=client.name, problem=as_problem(error)))
    is_first, finishing = not results, Background()
    unreviewed: list[str] = []
    for _, client, handle in sorted(spawned, key=lambda worker: worker[0]):
        outcome, send = (
            partial(client._outcome, handle.session),
            partial(client.send, handle.session),
        )
        landing = land(handle, options, outcome, send, unreviewed)
        # A bad target is the command's fault, and no worker's. Say so while nothing has changed.
        if (problem := landing.problem) and problem.code == USAGE.name and is_first:
            raise USAGE(problem.message, problem.hint)
        is_first = False
        if landing.sandboxed and landing.state == "landed":
            unreviewed.append(landing.session)
        finishing.start(partial(finish, handle, landing))
    finishing.wait()
    return Landings(results)
