"""What the queue has to do with `launch`: taking a queued one, and holding back a direct one."""

import os
from itertools import product

from node_agent.jobs import commands, gpus, launch, oneoff, runners
from node_agent.protocol import each
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.jobs import GPUS_BUSY, Launch, LaunchOptions
from node_agent.queue import batches, dependencies, launches, room, store, submitting
from node_agent.queue.batches import Batch
from node_agent.system import config
from node_agent.system.context import Context
from node_agent.system.process import login


def is_for_the_queue(request: Launch, context: Context) -> bool:
    """Return whether the launch becomes a batch, as every launch on a cluster does."""
    options = request.options
    return options.is_queued() or options.needs_slurm() or config.uses_slurm(context.settings)


def enqueue(request: Launch, context: Context) -> tuple[Batch, bool]:
    """Queue a launch. Return its batch, and whether an earlier try had already queued it."""
    batch, repeated = _store(request, context)
    if batch.is_on_cluster:
        from node_agent.queue.slurm import launching

        batch = launching.submit(batch.id)
    return batch, repeated


def _store(request: Launch, context: Context) -> tuple[Batch, bool]:
    commands.check(request)
    fingerprint = commands.fingerprint(request)
    if earlier := submitting.find_repeat(request.session, request.operation_id, fingerprint):
        return earlier, True
    _refuse_what_cannot_start(request, context)
    if on_cluster := config.uses_slurm(context.settings):
        from node_agent.queue.slurm import launching

        launching.prepare(request.options, context.settings)
    else:
        _refuse_what_the_host_lacks(request.options, context)
    submission = submitting.Submission(
        kind="job",
        session=request.session,
        operation_id=request.operation_id,
        fingerprint=fingerprint,
        title=login.as_typed(request.command),
        options=request.options,
        template=launches.template_of(request),
        secrets=request.options.env,
        gpus=request.options.gpus or 0,
        is_on_cluster=on_cluster,
    )
    return submitting.submit(submission, context.settings)


def admit_direct(request: Launch, context: Context) -> None:
    """Refuse a launch that would take a waiting entry's name, or the GPUs that it is due."""
    if not store.open_ids():
        return
    submitting.require_free_names({request.session})
    if not request.options.gpus:
        return
    try:
        cards = gpus.read(context.settings)
    except OrcaError:
        return  # The launch reports that itself.
    left = sum(card.free for card in cards) - request.options.gpus
    for batch in store.open_batches() if left >= 0 else []:
        if left < batch.gpus and _is_ready(batch) and room.will_fit(batch.gpus, cards):
            raise GPUS_BUSY(
                f"the free GPUs are being kept for {batch.session}, which is in the queue"
                f" and needs {batch.gpus}",
                "Join the queue with --enqueue, or go ahead of it with --priority "
                f"{batch.priority + 1}.",
            )


def _is_ready(batch: Batch) -> bool:
    has_entries = batches.QUEUED in batch.states and not batch.is_paused
    return has_entries and not batch.is_on_cluster and dependencies.drop_met(batch) is None


def _require_separate_logs(options: LaunchOptions) -> None:
    if options.log_path is None:
        return
    points = (dict(zip(options.each, one, strict=True)) for one in product(*options.each.values()))
    logs = {os.path.normpath(each.fill_text(options.log_path, values)) for values in points}
    if len(logs) < options.point_count():
        name = "-".join(f"{{{key}}}" for key in options.each)
        raise USAGE(
            "several points of the sweep would write to one log",
            f"Leave --log out, or give each point its own: --log 'logs/{name}.log'",
        )


def _refuse_what_cannot_start(request: Launch, context: Context) -> None:
    options = request.options
    if options.each:
        longest = {key: max(values, key=len) for key, values in options.each.items()}
        commands.check(launches.for_point(request, longest))
        _require_separate_logs(options)
    elif options.log_path and not options.append_log:
        launch.require_free_log(context.path(options.log_path), appending=False)
    # What it comes after may yet make the directory.
    if not (options.after or options.after_any):
        oneoff.require_directory(context.path(options.workdir))


def _refuse_what_the_host_lacks(options: LaunchOptions, context: Context) -> None:
    if options.needs_slurm():
        raise USAGE(
            f"--cpus, --memory and --sbatch are for Slurm, and {context.settings.name} runs its"
            " jobs itself",
            f"Leave them out, or on a cluster run: orca-ctl config set -n {context.settings.name}"
            " runner slurm",
        )
    runners.for_launch().require_program(context.settings)
    if options.gpus:
        try:
            gpus.allocate(options.gpus, options.env, context.settings)
        except OrcaError as error:
            if not GPUS_BUSY.matches(error):
                raise
