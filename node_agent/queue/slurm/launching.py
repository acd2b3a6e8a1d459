"""`launch` on a node whose runner is Slurm. Every launch there becomes a batch."""

import time
from contextlib import suppress

from node_agent.jobs.runners.slurm import sbatch, site
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import LAUNCH_UNCERTAIN, LaunchOptions
from node_agent.protocol.slurm import check_sbatch_arguments, flag_of
from node_agent.queue import store
from node_agent.queue.batches import Batch
from node_agent.queue.slurm import advancing, handing_over
from node_agent.system import config


def prepare(options: LaunchOptions, settings: NodeSettings) -> None:
    """Refuse options that Slurm could not honour, and find Slurm as the user's login now does."""
    if (options.priority or 0) > 0:
        raise USAGE(
            "Slurm lets users lower a job's priority, but not raise it",
            "Give the other work a negative --priority, or ask for a QOS with --sbatch=--qos=NAME.",
        )
    has_dependency = not {"--dependency", "-d"}.isdisjoint(map(flag_of, options.sbatch))
    if has_dependency and (options.after or options.after_any):
        raise USAGE("--after takes the place of sbatch's --dependency", "Give one or the other.")
    check_sbatch_arguments(config.node_config(settings).slurm.sbatch)
    site.join(settings, with_current_limits=bool(options.each))


def submit(batch_id: str) -> Batch:
    """Hand a new batch to Slurm. If Slurm will not have all of it, take all of it back.

    Its tasks wait for the lock, so none has run by then.
    """
    taken_back = None
    try:
        with handing_over.slurm_lock(batch_id):
            batch = store.require(batch_id)
            # This launch may repeat one that had succeeded.
            is_new = not (batch.started_at or any(job.id for job in batch.slurm_jobs))
            try:
                if handing_over.is_due(batch):
                    handing_over.hand_over(batch)
            except OrcaError as error:
                if is_new and not LAUNCH_UNCERTAIN.matches(error):
                    taken_back = store.revoke(batch_id)
                else:
                    with store.changing(batch_id) as batch:
                        batch.slurm_failed_at = time.time()
                raise
    finally:
        if taken_back:  # Only now, since NFS cannot remove the file of a lock that is held.
            _clear_away(taken_back)
    # It may have taken the name of failed work, and so release what comes after that.
    advancing.tell_slurm(store.open_ids_of_cluster(), is_patient=True)
    return store.require(batch_id)


def _clear_away(batch: Batch) -> None:
    with suppress(OrcaError):  # A task that stays finds nothing to claim.
        for job in batch.slurm_jobs:
            sbatch.cancel_all(site.read().slurm, job.name, only_pending=False)
    with suppress(OrcaError, OSError), store.lock(on_cluster=True):
        store.remove(batch.id)
