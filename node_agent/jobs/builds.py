"""Removing builds that nothing uses, on this host or on any other that shares the home."""

import os
import sys
from contextlib import suppress

from node_agent.jobs import records, registry
from node_agent.protocol.errors import OrcaError
from node_agent.system.store import build, cluster, durable, host, locks, paths
from node_agent.system.store.removing import OnSkip, remove_what_we_can, skipping_failure

_INSTALL_SECONDS = 120
# No host's name has a colon.
_CLUSTER_PREFIX = "cluster:"


def keep_for_cluster(cluster_name: str) -> None:
    """Keep earlier releases' `gc` from removing this build while Slurm jobs wait to run from it.

    They know nothing of clusters, but spare a build for which another host has a launcher.
    """
    name = os.path.basename(build.DIRECTORY)
    path = f"{_launcher_directory(_CLUSTER_PREFIX + cluster_name)}/{name}"
    if not os.path.exists(path):
        durable.write_file(path, os.fsencode(f"# Slurm jobs may need {build.DIRECTORY}/\n"))


def prune(*, dry_run: bool, on_skip: OnSkip) -> list[str]:
    """Remove, or with `dry_run` only list, the builds that nothing uses."""
    root = paths.install_dir()
    pruned = []
    with locks.locked(f"{root}/install.lock", _INSTALL_SECONDS):
        for name in sorted(durable.list_directory(f"{root}/builds")):
            directory = f"{root}/builds/{name}"
            with skipping_failure(directory, on_skip):
                if not _retire_if_unused(directory, dry_run):
                    continue
                # Only now that the build's lock is closed: NFS cannot delete an open file.
                if dry_run or remove_what_we_can(directory, on_skip):
                    pruned.append(directory)
    return pruned


def _retire_if_unused(directory: str, dry_run: bool) -> bool:
    """Return whether the build is unused. If so, make sure that nothing can start from it."""
    name = os.path.basename(directory)
    # Every process of a build shares this lock, so none can start while we hold it.
    with suppress(OrcaError), locks.locked(f"{directory}/{build.IN_USE_LOCK}", 0):
        if _runs_a_job(name) or _is_in_a_clusters_queue(name) or _is_wanted(name):
            return False
        if not dry_run:
            # Without these, a controller of that build installs it afresh.
            for path in (*_launchers_of(name), f"{directory}/manifest"):
                durable.remove_file(path)
        return True
    return False


def _runs_a_job(name: str) -> bool:
    """Return whether a job on any host still runs from this build.

    We cannot judge another host's job, so one with no exit record counts as live.
    """
    for parent in (host.all_state_dir(), cluster.all_state_dir()):
        places = (f"{parent}/{other}/jobs" for other in durable.list_directory(parent))
        for job in registry.directories(*places):
            if job.has(records.JOB) and not job.has(records.EXIT):
                record = job.try_read(records.JOB, records.JobRecord)
                if record is None or os.path.basename(record.build_directory) == name:
                    return True
    return False


def _is_in_a_clusters_queue(name: str) -> bool:
    """Return whether Slurm runs, or has yet to start, a job from this build.

    The records are searched as text, so that damaged ones and a later release's count too.
    """
    for cluster_name in durable.list_directory(cluster.all_state_dir()):
        queue = f"{cluster.all_state_dir()}/{cluster_name}/queue"
        for batch_id in durable.list_directory(f"{queue}/open"):
            directory = f"{queue}/batches/{registry.session_of(batch_id)}/{batch_id}"
            with suppress(FileNotFoundError), open(f"{directory}/batch.json", "rb") as file:
                if os.fsencode(f"/builds/{name}") in file.read():
                    return True
    return False


def _is_wanted(name: str) -> bool:
    """Return whether `orca-node` starts this build here, or another host has a launcher for it."""
    here = paths.launchers_dir()
    if sys.platform == "darwin":  # The other directories are this Mac's former host names.
        return f"{here}/current" in _launchers_of(name)
    of_clusters = _launcher_directory(_CLUSTER_PREFIX)
    return any(
        os.path.dirname(path) != here or path == f"{here}/current"
        for path in _launchers_of(name)
        if not path.startswith(of_clusters)
    )


def _launchers_of(name: str) -> list[str]:
    found = []
    for hostname in durable.list_directory(_launcher_directory("")):
        for launcher in durable.list_directory(_launcher_directory(hostname)):
            path = f"{_launcher_directory(hostname)}/{launcher}"
            with open(path, "rb") as file:
                if os.fsencode(f"/builds/{name}/") in file.read():
                    found.append(path)
    return found


def _launcher_directory(hostname: str) -> str:
    return f"{paths.install_dir()}/launchers/{hostname}"
