"""Starting a job that needs a terminal, from inside its allocation.

It gets a tmux server of its own: a pane of a server that already runs would be outside the job.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from node_agent.jobs import records, registry
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.base import LocalRunner
from node_agent.jobs.runners.slurm import attending, resources
from node_agent.jobs.runners.slurm.runner import SlurmRunner
from node_agent.jobs.runners.tmux import sessions
from node_agent.jobs.runners.tmux.runner import TmuxRunner
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.system.process import processes
from node_agent.system.store import cluster, durable


class AllocationRunner(SlurmRunner, LocalRunner):
    """Starts one job. Its records are written inside `claim`, which raises if it is not wanted."""

    def __init__(
        self, here: records.AllocationRecord, claim: Callable[[Job], AbstractContextManager[None]]
    ) -> None:
        self._here = here
        self._claim = claim
        self._socket_name = f"orca-{here.own_id}"
        self._settings: NodeSettings | None = None
        self.job: Job | None = None
        self.own_time_limit: float | None = None

    def require_program(self, settings: NodeSettings) -> str:
        return TmuxRunner().require_program(settings)

    @contextmanager
    def new_job(self, session: str) -> Iterator[Job]:
        job = Job(f"{registry.jobs_dir(cluster.required_state_dir())}/{registry.new_id(session)}")
        with self._claim(job):
            durable.write_json(job.path(records.ALLOCATION), self._here)
            yield job
        self.job = job

    def start(self, job: Job, settings: NodeSettings) -> bool:
        if spec := job.read(records.SPEC, records.Spec):
            spec.env = attending.variables() | spec.env
            self.own_time_limit = spec.time_limit_seconds = resources.own_time_limit(
                spec.time_limit_seconds
            )
            durable.write_json(job.path(records.SPEC), spec, sync=False)
        # tmux detaches, and without cgroups Slurm knows a job's processes by their ancestry.
        processes.adopt_orphans()
        self._settings = settings
        return sessions.start_in_own_server(job, settings, self._socket_name)

    def close(self) -> None:
        """End the tmux server, which stays if someone has opened another window in it."""
        if self._settings:
            with suppress(OrcaError, OSError):
                sessions.end_own_server(self._settings, self._socket_name)
