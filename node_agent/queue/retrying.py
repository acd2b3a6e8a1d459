"""`retry`: queueing the same request again. The jobs of earlier attempts stay as they are."""

import msgspec

from node_agent.jobs import dismissals, lookup, queue_link, requests, state
from node_agent.jobs.registry import Job
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.jobs import Launch, LaunchOptions, check_variables
from node_agent.protocol.queue import CANNOT_RETRY
from node_agent.protocol.retry import Retry
from node_agent.queue import batches, entries, launching, process, progress, store, submitting
from node_agent.queue.batches import Batch
from node_agent.queue.entries import Entry
from node_agent.system import config
from node_agent.system.context import Context

_REMEMBERED_OPERATIONS = 50


def retry(request: Retry, context: Context) -> tuple[Entry | Batch, int, bool]:
    """Return what was retried, how many entries that queued, and whether this is a repeat."""
    check_variables(request.env)
    found = entries.find(request.session)
    if found is None:
        job = lookup.require_ours(request.session, context.settings)
        found = entries.of_job(job)
        if found is None:
            batch, repeated = launching.enqueue(_launch_of(job, request), context)
            return Entry(batch, 0), 1, repeated
    _require_its_runner(found, context)
    with store.changing(entries.batch_of(found).id) as batch:
        found = Entry(batch, found.point) if isinstance(found, Entry) else batch
        if request.operation_id in batch.operation_ids:
            return found, 0, True
        count = _requeue(found, request)
        del batch.operation_ids[1:-_REMEMBERED_OPERATIONS]
        batch.operation_ids.append(request.operation_id)
    process.tell_slurm()
    return found, count, False


def _require_its_runner(found: Entry | Batch, context: Context) -> None:
    if not entries.batch_of(found).is_on_cluster and config.uses_slurm(context.settings):
        raise CANNOT_RETRY(
            f"{found.session} was queued before the runner became slurm, and would run on the"
            " login node",
            f"Launch it again. Its command is shown by: orca-ctl status {found.session}",
        )


def _requeue(found: Entry | Batch, request: Retry) -> int:
    batch = progress.catch_up(entries.batch_of(found))
    if isinstance(found, Entry):
        if found.is_open:
            raise _not_ended(found.session)
        points = [found.point]
    else:
        progress.count_recoveries(batch, entries.points_of(found))
        unsuccessful = (batches.FAILED, batches.STOPPED)
        points = [point for point, letter in enumerate(batch.states) if letter in unsuccessful]
        if not (points or batch.is_paused):
            raise CANNOT_RETRY(
                f"{batch.session} has no failed or stopped point ({batch.counts()})",
                f"Name the point to run again: orca-ctl retry {batch.name_of(0)}",
            )
    submitting.require_free_names({batch.name_of(point) for point in points}, but_batch=batch.id)
    env = store.read_secrets(batch.id) | request.env
    variables = {name: value for name, value in env.items() if name != batches.COPIED_FILES}
    _require_values(found.session, store.read_template(batch.id).env_names, variables)
    process.announce_change(batch.id)
    store.mark_open(batch.id)
    store.write_secrets(batch.id, env)
    for point in points:
        queue_link.remove_end_note(batch.operation_id(point))
    batch.requeue(points)
    for dismissed in {batch.id, found.id}:
        dismissals.forget(dismissed)
    if isinstance(found, Batch):
        # The user has now seen the first points fail, so the same failures do not pause it again.
        batch.may_pause = batch.may_pause and not batch.is_paused
        batch.is_paused = False
    return len(points)


def _launch_of(job: Job, request: Retry) -> Launch:
    """Return the launch that runs a job again which was never queued."""
    if state.judge(job).is_live:
        raise _not_ended(job.session)
    if job.record.kind == "worker":
        raise CANNOT_RETRY(
            f"{job.session} is a worker that was not queued, so the node may not start it",
            f"Continue it with: orca-ctl spawn {job.session} --resume",
        )
    stored = requests.read(job)
    if stored is None:
        raise CANNOT_RETRY(
            f"{job.session} was started by a release that did not keep its request",
            f"Launch it again. Its command is shown by: orca-ctl status {job.session}",
        )
    _require_values(job.session, stored.env_names, request.env)
    again = {"env": request.env, "enqueue": True, "append_log": "log_path" in stored.options}
    return Launch(
        operation_id=request.operation_id,
        session=job.session,
        command=stored.command,
        options=msgspec.convert(stored.options | again, LaunchOptions),
    )


def _require_values(session: str, names: list[str], env: dict[str, str]) -> None:
    if missing := [name for name in names if name not in env]:
        flags = " ".join(f"--env {name}=..." for name in missing)
        raise CANNOT_RETRY(
            f"{session} was given {', '.join(missing)} with --env, and such values are not kept",
            f"Give them again: orca-ctl retry {session} {flags}",
        )
    if unknown := [name for name in env if name not in names]:
        raise USAGE(
            f"{session} was not given {unknown[0]}, and a retry runs the same request",
            "To change the request, launch it again.",
        )


def _not_ended(session: str) -> OrcaError:
    return CANNOT_RETRY(
        f"{session} has not ended", f"Wait for it, or end it first with: orca-ctl stop {session}"
    )
