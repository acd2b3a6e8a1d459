"""Watchers: brief Slurm jobs that report the ends which a job cannot report itself.

A job that is cancelled while pending, or killed with its node, runs no code of ours, and nothing
waits on the login node. So where `notify_command` is set, a watcher follows each submission.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

from node_agent.jobs.runners.slurm import listing, resources, sbatch, site
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.slurm import SLURM_REFUSED, flag_of, split_options
from node_agent.queue import store
from node_agent.queue.batches import Batch
from node_agent.queue.slurm_jobs import STARTED, WAITING
from node_agent.system import config

SUFFIX = ".watch"
# Without the job's own choice of these, a site may refuse the watcher.
_KEPT_FLAGS = ("--account", "-A", "--partition", "-p", "--qos", "-q")
# Time enough for all the tries of a failing notify_command.
_TIME = "--time=5"


def submit(batch: Batch, order: sbatch.Order, slurm_id: str) -> None:
    """Have a watcher follow the accepted `order`. Without one, the next command finds such ends."""
    with suppress(OrcaError):
        settings = config.node_config(batch.settings)
        if not (settings.notify_command or "").strip():
            return
        small, full = resources.smallest(settings.slurm), resources.of_defaults(settings.slurm)
        try:
            _submit(order, slurm_id, small)
        except OrcaError as error:  # Some partitions take no job that lacks a GPU.
            if SLURM_REFUSED.matches(error) and full != small:
                _submit(order, slurm_id, full)


def ask_slurm_if_needed(
    batch_id: str, name: str, pending: Callable[[], Iterable[listing.Expected]]
) -> None:
    """Renew the listing, if the job that the watcher `name` follows has left an end unrecorded."""
    batch = store.read(batch_id)
    followed = batch and batch.slurm_job_named(name.removesuffix(SUFFIX))
    # A worker's batch ends when it is done, and its job only later.
    if batch and (batch.kind == "worker" or (followed and followed.points(WAITING + STARTED))):
        listing.refresh(pending, max_age=0)


def _submit(followed: sbatch.Order, slurm_id: str, defaults: list[str]) -> None:
    name = followed.name + SUFFIX
    choices = _choices_in(followed.arguments)
    arguments = [*defaults, *choices, _TIME, f"--dependency=afterany:{slurm_id}"]
    watcher = sbatch.Order(name, followed.directory, [*followed.argv[:-1], name], arguments)
    sbatch.submit(site.read().slurm, watcher, was_tried=False)


def _choices_in(arguments: list[str]) -> list[str]:
    kept = (option for option in split_options(arguments) if flag_of(option[0]) in _KEPT_FLAGS)
    return [argument for option in kept for argument in option]
