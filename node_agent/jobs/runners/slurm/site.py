"""What a login node has learnt of its cluster, kept so that others need no login shell to ask."""

import os
import re

from node_agent.protocol.errors import STATE_UNREADABLE
from node_agent.protocol.frames import NodeSettings
from node_agent.system.store import cluster, durable
from node_agent.system.tools.slurm import Slurm


class Site(durable.Record, kw_only=True):
    """How to run Slurm's programs, and the site's limits. Any launch brings it up to date."""

    is_cache = True

    variables: dict[str, str]
    # The most tasks in one array. It is 0 if the site allows no arrays.
    max_array_size: int
    # The most jobs that the controller holds for all users together.
    max_job_count: int

    @property
    def slurm(self) -> Slurm:
        return Slurm(self.variables)


def join(settings: NodeSettings, *, with_current_limits: bool = False) -> Site:
    """Find this login node's cluster, and record it. Slurm is asked only if something changed."""
    slurm = Slurm.from_login(settings.shell_init)
    slurm.require("sbatch")
    known = durable.read_if_intact(_path(), Site) if cluster.state_dir() else None
    if known and known.variables == slurm.variables and not with_current_limits:
        return known
    config = slurm.config()
    array_size = _number(r"\d+", config.get("MaxArraySize", ""), 1001)
    tasks = _number(r"(?<=max_array_tasks=)\d+", config.get("SchedulerParameters", ""), array_size)
    site = Site(
        variables=slurm.variables,
        max_array_size=min(array_size, tasks),
        max_job_count=_number(r"\d+", config.get("MaxJobCount", ""), 10_000),
    )
    cluster.join(config.get("ClusterName", "").replace("/", "-") or "unnamed")
    durable.write_json(_path(), site)
    return site


def is_on_record() -> bool:
    return os.path.exists(_path())


def read() -> Site:
    if site := durable.read_if_intact(_path(), Site):
        return site
    raise STATE_UNREADABLE(f"{_path()} is missing or damaged", "Remove it. It is only a cache.")


def _number(pattern: str, text: str, default: int) -> int:
    found = re.search(pattern, text)
    return int(found[0]) if found else default


def _path() -> str:
    return f"{cluster.required_state_dir()}/site.json"
