"""Watchers: brief Slurm jobs that report the ends which a job cannot report itself.

A job that is cancelled while pending, or killed with its node, runs no code of ours, and nothing
waits on the login node. So where `notify_command` is set, a watcher follows each submission.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

from node_agent.jobs.runners.slurm import listing, resources, sbatch, site
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import LaunchOptions
from node_agent.protocol.slurm import flag_of
from node_agent.queue import store
from node_agent.queue.batches import Batch
from node_agent.queue.slurm_jobs import STARTED, WAITING
from node_agent.system import config

SUFFIX = ".watch"
# Without the job's own choice of these, a site may refuse the watcher.
_KEPT_FLAGS = ("--account", "-A", "--partition", "-p", "--qos", "-q")


def submit(batch: Batch, order: sbatch.Order, slurm_id: str) -> None:
    """Have a watcher follow the accepted `order`. Without one, the next command finds such ends."""
    with suppress(OrcaError):
        settings = config.node_config(batch.settings)
        if not (settings.notify_command or "").strip():
            return
        # With time enough for all the tries of a failing notify_command.
        arguments = resources.arguments(LaunchOptions(time_limit="4m"), 0, settings.slurm)
        arguments += [*_choices_in(order.arguments), f"--dependency=afterany:{slurm_id}"]
        name = order.name + SUFFIX
        watcher = sbatch.Order(name, order.directory, [*order.argv[:-1], name], arguments)
        sbatch.submit(site.read().slurm, watcher, was_tried=False)


def ask_slurm_if_needed(
    batch_id: str, name: str, pending: Callable[[], Iterable[listing.Expected]]
) -> None:
    """Renew the listing, if the job that the watcher `name` follows has left an end unrecorded."""
    batch = store.read(batch_id)
    followed = batch and batch.slurm_job_named(name.removesuffix(SUFFIX))
    # A worker's batch ends when it is done, and its job only later.
    if batch and (batch.kind == "worker" or (followed and followed.points(WAITING + STARTED))):
        listing.refresh(pending, max_age=0)


def _choices_in(arguments: list[str]) -> list[str]:
    return [
        argument
        for before, argument in zip(["", *arguments], arguments, strict=False)
        if flag_of(argument) in _KEPT_FLAGS or before in _KEPT_FLAGS
    ]
