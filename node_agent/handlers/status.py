"""The status of the machine, of our jobs and workers, and of remote-fleet's jobs."""

import os
from contextlib import suppress

from node_agent.handlers import listing
from node_agent.jobs import state
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import NOT_FOUND, USAGE, OrcaError
from node_agent.protocol.jobs import JobStatus
from node_agent.protocol.status import Machine, NodeStatus, Status
from node_agent.queue import store as queue_store
from node_agent.system import config
from node_agent.system.context import Context
from node_agent.system.process import resources
from node_agent.system.store import host
from node_agent.system.tools.gpus import find_program as find_nvidia_smi


def status(request: Status, context: Context) -> NodeStatus:
    if request.dismiss and not (request.session or request.sessions):
        raise USAGE("--dismiss needs the name of a session")
    jobs = listing.listing(request, context.settings)
    if request.dismiss:
        from node_agent.events import comparing

        comparing.record_dismissals(jobs.shown)
    return NodeStatus(_machine(request, context), jobs.shown, bool(jobs.left_out), jobs.left_out)


def job_status(job: Job, request: Status, context: Context) -> JobStatus:
    """Describe one of our jobs as `status` would."""
    found = listing.summarise(job, state.judge(job), context.settings.name, None)
    listing.assess(found)
    return listing.with_details(found, job, request, request.log_tail_lines)


def _machine(request: Status, context: Context) -> Machine:
    memory_total, memory_available = resources.memory()
    workdir = context.path(request.workdir)
    if not os.path.exists(workdir):
        raise NOT_FOUND(f"{workdir} does not exist", "Correct workdir, or leave it out.")
    disk_total, disk_free = resources.disk(workdir)
    machine = Machine(
        node=context.settings.name,
        host=host.identity(),
        hostname=os.uname().nodename,
        cores=resources.cores(),
        load=resources.load(),
        memory_total_bytes=memory_total,
        memory_available_bytes=memory_available,
        disk_total_bytes=disk_total,
        disk_free_bytes=disk_free,
        gpus=[] if request.include_gpus else None,
        queued=sum(batch.counts().queued for batch in queue_store.open_batches()),
    )
    with suppress(OrcaError):  # A mistake in the config must not hide the jobs.
        machine.runner = "slurm" if config.uses_slurm(context.settings) else "tmux"
    if request.include_gpus and machine.runner == "tmux" and find_nvidia_smi():
        from node_agent.jobs import gpus

        try:
            machine.gpus = gpus.read(context.settings)
        except OrcaError as error:
            machine.gpus, machine.gpus_error = None, error.message
    return machine
