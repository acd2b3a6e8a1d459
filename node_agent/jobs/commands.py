"""Launching a user's command as a job. It needs no controller to be connected."""

from collections.abc import Callable

from msgspec import structs

from node_agent.jobs import gpus, launch, oneoff, queue_link, requests, run_directories
from node_agent.jobs.registry import Job
from node_agent.protocol import identity
from node_agent.protocol.errors import USAGE
from node_agent.protocol.jobs import Launch, check_launch
from node_agent.system.context import Context


def check(request: Launch) -> None:
    """Refuse a launch that could not start however long it waited."""
    check_launch(request)
    if request.options.gpus and gpus.VISIBLE_DEVICES in request.options.env:
        raise USAGE(f"--gpus sets {gpus.VISIBLE_DEVICES}", "Give one or the other.")


def fingerprint(request: Launch) -> str:
    """Return a digest that is equal for two launches that ask for the same job."""
    return identity.digest(structs.replace(request, operation_id="", watch_seconds=0))


def start(
    request: Launch,
    context: Context,
    undo_steps: Callable[[Job], None],
    gate: Callable[[], None] | None = None,
) -> tuple[Job, bool]:
    """Start the job, and return it with whether an earlier try had started it.

    `undo_steps` is for abandoned launches that are found on the way, which may be workers'.
    `gate` runs under the admission lock, and refuses the launch by raising.
    """
    check(request)
    steps, digest = _Steps(request, context, gate), fingerprint(request)
    return launch.launch(
        request.session, request.operation_id, digest, steps, context.settings, undo_steps
    )


def describe_job(job: Job, request: Launch, context: Context) -> launch.AdmittedJob:
    """Return what the launch runs and where, before it is given any GPUs."""
    options = request.options
    workdir = context.path(options.workdir)
    oneoff.require_directory(workdir)
    if options.code:
        launch_id = queue_link.batch_id_in(request.operation_id) or job.id
        workdir = f"{run_directories.of_launch(workdir, launch_id)}/{job.session}"
    return launch.AdmittedJob(
        workdir=workdir,
        command=request.command,
        log_path=context.path(options.log_path) if options.log_path else None,
        append_log=options.append_log,
        tty=options.tty,
        time_limit_seconds=options.time_limit_seconds(),
    )


def prepare(job: Job, request: Launch) -> None:
    """Keep the request for `retry`, and give the job its copy of the code."""
    requests.save(job, request)
    if snapshot_id := request.options.code:
        run_directories.fill(job, snapshot_id)


class _Steps:
    def __init__(self, request: Launch, context: Context, gate: Callable[[], None] | None) -> None:
        self._gate = gate
        self._request = request
        self._context = context

    def admit(self, job: Job) -> launch.AdmittedJob:
        options, admitted = self._request.options, describe_job(job, self._request, self._context)
        if self._gate:
            self._gate()
        allocation = gpus.allocate(options.gpus, options.env, self._context.settings)
        return structs.replace(admitted, gpus=allocation.uuids, env=allocation.env)

    def prepare(self, job: Job) -> None:
        prepare(job, self._request)
