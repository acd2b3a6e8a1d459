"""`launch` on a node whose runner is Slurm. Every launch there becomes a batch."""

import time
from contextlib import suppress

from node_agent.jobs.runners.slurm import sbatch, site
from node_agent.protocol.errors import USAGE, OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import LAUNCH_UNCERTAIN, LaunchOptions
from node_agent.protocol.slurm import flag_of
from node_agent.queue import store
from node_agent.queue.batches import Batch
from node_agent.queue.slurm import advancing, handing_over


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
    site.join(settings, with_current_limits=bool(options.each))


def submit(batch_id: str) -> Batch:
    """Hand a new batch to Slurm. If Slurm will not have all of it, take all of it back.

    Its tasks wait for the lock, so none has run by then.
    """
    with handing_over.slurm_lock(batch_id):
        try:
            if handing_over.is_due(batch := store.require(batch_id)):
                handing_over.hand_over(batch)
        except OrcaError as error:
            if LAUNCH_UNCERTAIN.matches(error):
                with store.changing(batch_id) as batch:
                    batch.slurm_failed_at = time.time()
            else:
                _take_back(batch_id)
            raise
    # It may have taken the name of failed work, and so release what comes after that.
    advancing.tell_slurm(store.open_ids_of_cluster(), is_patient=True)
    return store.require(batch_id)


def _take_back(batch_id: str) -> None:
    with store.lock(on_cluster=True):
        batch = store.require(batch_id)
        if batch.started_at:  # This launch repeats one that had succeeded.
            return
        store.remove(batch_id)
    with suppress(OrcaError):  # One that stays finds nothing to claim.
        for job in batch.slurm_jobs:
            sbatch.cancel(site.read().slurm, job.name, [], only_pending=False)
