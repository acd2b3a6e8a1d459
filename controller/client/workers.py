"""Probing a node, and putting workers on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from controller.client.base import Client

if TYPE_CHECKING:
    from node_agent.protocol.dispatch import LeaseList, ProbeReport, Spawned


class WorkerClient(Client):
    def probe(
        self,
        *,
        backend: str | None = None,
        api_provider: str | None = None,
        local_project: str | None = None,
    ) -> ProbeReport:
        """Check whether the node can take a worker now. Nothing changes there but a git fetch.

        A node that is full, unready or unreachable is a `status`, not an exception. With `backend`
        or `api_provider`, what would refuse that kind of worker counts too.
        """
        from controller import config, repository
        from controller.nodes.probe import probe
        from node_agent.system.config.policy import backend_named

        return probe(
            self._connection,
            config.entry(self.name),
            repository.find(local_project),
            backend=backend_named(backend) if backend else None,
            api_provider=api_provider,
        )

    def spawn(
        self,
        session: str,
        prompt: str = "",
        *,
        branch: str = "",
        backend: str = "",
        start_from: str | None = None,
        dirty: bool = False,
        sandbox: bool = False,
        command: str | None = None,
        api_provider: str | None = None,
        model: str | None = None,
        trust_worktree: bool = False,
        verify_cmds: Sequence[str] = (),
        allow_cmds: Sequence[str] = (),
        fix_rounds: int | None = None,
        require_verification: bool = False,
        remote_env: Mapping[str, str] | None = None,
        runtime_profile: str | None = None,
        receipt_ttl_seconds: int | None = None,
        local_project: str | None = None,
        provision: bool = False,
        pr: bool = False,
        resume: bool = False,
        tasks: str | None = None,
        enqueue: bool = False,
        after: str | Sequence[str] = (),
        after_any: str | Sequence[str] = (),
        each: Mapping[str, Sequence[str]] | None = None,
        retries: int | None = None,
        priority: int | None = None,
        time_limit: str | None = None,
    ) -> Spawned:
        """Put a coding agent to work on `prompt`, in a new worktree on `node-<node>/<branch>`.

        The repository is `local_project`, or else the current directory's. `branch` defaults to
        the session; the backend, trust and verify commands to the config and the project file.
        It starts from the base branch at origin, or from `start_from`, which is a commit or another
        worker. `dirty` starts it from HEAD with the uncommitted files. Repeating a spawn returns
        its first worker. `resume` restarts an ended worker in the worktree that it had. With
        `sandbox` the agent can write only its own tree, and asks for no permission.

        With `tasks`, `enqueue`, `after`, `after_any`, `each`, `retries` or `priority`, the node's
        queue starts the workers, and the reply's `queued` has their status.
        """
        from controller.state import ledger
        from controller.workers.spawn import spawn
        from node_agent.protocol.names import session_in
        from node_agent.protocol.options import from_arguments
        from node_agent.protocol.spawn_options import SpawnOptions

        options = from_arguments(SpawnOptions, locals())
        if resume and (before := ledger.find(session)):
            options.branch = branch or before.branch
            options.backend = backend or before.worker_backend
            options.local_project = local_project or before.project
        session = session_in(session) if resume else session
        return spawn(self._connection, session, options, self._once_shown)

    def leases(self) -> LeaseList:
        """List who holds the node's provider leases, and how much room each provider has."""
        from node_agent.protocol.dispatch import Leases

        return self._call(Leases())
