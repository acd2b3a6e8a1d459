"""What a login node does around each request that concerns jobs, since nothing stays to do it."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import Request
from node_agent.queue import process
from node_agent.system import config
from node_agent.system.context import Context
from node_agent.system.store import cluster

_FOR_A_WORKERS_NODE = {
    "agents.attach",
    "agents.send",
    "answers.answer",
    "delivery.verify",
    "logs.screen",
}
_USUAL_CONFIGS = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")


def call(handler: Callable[[Any, Context], Any], request: Request[Any], context: Context) -> Any:
    """Call the handler. On a login node, first catch up with Slurm, and then record the events."""
    if (name := cluster.name()) is None and _uses_slurm(context):
        _join(context)
        name = cluster.name()
    if name is None or cluster.is_in_job():
        return handler(request, context)
    from node_agent.events import on_cluster
    from node_agent.jobs import builds

    with suppress(OSError):  # `status` and `stop` must work on a full disk.
        builds.keep_for_cluster(name)
    with on_cluster.changes_recorded():
        process.keep_up_with_slurm()
        if request.__struct_config__.tag in _FOR_A_WORKERS_NODE:
            from node_agent.handlers import compute_node

            if job := compute_node.worker_for(request):
                return compute_node.call(request, job, context)
        return handler(request, context)


def _uses_slurm(context: Context) -> bool:
    with suppress(OrcaError):  # A request that needs the config reports its mistake.
        return config.uses_slurm(context.settings)
    return False


def _join(context: Context) -> None:
    from node_agent.jobs.runners.slurm import site
    from node_agent.protocol.slurm import SLURM_UNREACHABLE
    from node_agent.system.tools.slurm import Slurm

    try:
        site.join(context.settings)
    except OrcaError as error:
        if not os.path.isdir(cluster.all_state_dir()):
            return  # There are no jobs to miss, and a launch reports the error.
        if not SLURM_UNREACHABLE.matches(error):
            context.peer.note(f"warning: the cluster's jobs are left out: {error.message}")
            return
        # Several clusters may share a home, so even the only known one need not be ours.
        name = _configured_name(Slurm.from_login(context.settings.shell_init).variables)
        if name is None:
            raise
        cluster.join(name)


def _configured_name(variables: dict[str, str]) -> str | None:
    """Return the cluster's name from slurm.conf, if this host has that file."""
    for path in [variables["SLURM_CONF"]] if "SLURM_CONF" in variables else _USUAL_CONFIGS:
        with suppress(OSError), open(path, errors="replace") as file:
            if found := re.search(r'(?im)^\s*ClusterName\s*=\s*"?([\w.-]+)', file.read()):
                return found[1].lower()  # As Slurm reports it.
    return None
