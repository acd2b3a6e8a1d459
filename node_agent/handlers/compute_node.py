"""Passing on the requests that need a cluster's worker's terminal, or that run its code.

One step of Slurm answers a whole request. A step for each call of tmux would make dozens.
"""

from contextlib import suppress
from typing import Any

from node_agent.handlers import srun_link
from node_agent.jobs import records, registry, state
from node_agent.jobs.registry import Job
from node_agent.jobs.runners.slurm import judging, resources, site
from node_agent.protocol.agents import Attach, Attachment
from node_agent.protocol.delivery import Verify
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import Request
from node_agent.system import config
from node_agent.system.context import Context
from node_agent.system.store import cluster
from node_agent.system.tools.slurm import Slurm
from node_agent.workers import record

_ONE_TASK = ("--nodes=1", "--ntasks=1", "--mpi=none")


def worker_for(request: Any) -> Job | None:
    """Return the cluster's worker for which a compute node must answer, if there is one."""
    with suppress(OrcaError):  # The request's own handler reports that.
        job = next((one for one in registry.named(request.session) if one.has(record.FILE)), None)
        if job and job.is_on_cluster and (isinstance(request, Verify) or state.judge(job).is_live):
            return job
    return None


def call(request: Request[Any], job: Job, context: Context) -> Any:
    slurm = site.read().slurm
    env = slurm.variables | {cluster.VARIABLE: cluster.name() or ""}
    env.pop("SLURM_EXPORT_ENV", None)  # It could keep those variables from the step.
    if job.has(records.EXIT):
        context.peer.note(f"{job.session} has ended, so its commands wait for a new Slurm job")
        return srun_link.call(request, _new_allocation(slurm, job, context), env, context)
    step = _step_in(slurm, job)
    reply = srun_link.call(request, step, env, context)
    if isinstance(request, Attach):
        # A terminal's ssh session has no login environment.
        needed = (name for name in env if name.startswith(("SLURM_", "LD_LIBRARY_PATH")))
        variables = [f"{name}={env[name]}" for name in needed]
        return Attachment(["env", *variables, *step, "--pty", *reply.argv])
    return reply


def _step_in(slurm: Slurm, job: Job) -> list[str]:
    ours = judging.allocation_of(job)
    place = [f"--jobid={ours.own_id}", f"--nodelist={ours.node}", "--overlap"]
    return [slurm.require("srun"), *place, *_ONE_TASK, "--job-name=orca"]


def _new_allocation(slurm: Slurm, job: Job, context: Context) -> list[str]:
    made = record.require(job)
    defaults = config.node_config(context.settings).slurm
    wanted = resources.for_worker(made.memory_budget, defaults)
    return [slurm.require("srun"), *wanted, *_ONE_TASK, f"--job-name={job.session}.verify"]
