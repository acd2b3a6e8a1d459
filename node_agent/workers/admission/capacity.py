"""Whether the machine is too busy for another worker: load, memory, disk and agent sessions."""

import math
import os
from collections.abc import Sequence

from msgspec.structs import replace

from node_agent.jobs import registry
from node_agent.protocol.config import Thresholds
from node_agent.protocol.dispatch import CAPACITY_DENIED, ProbeReport
from node_agent.protocol.errors import OrcaError
from node_agent.system.process import harness, processes, resources
from node_agent.system.process.ownership import TAG
from node_agent.workers import record
from node_agent.workers.listing import Worker

_USUAL_LOAD = 6.0


def usual_load_threshold() -> float:
    return max(_USUAL_LOAD, resources.cores())


def measure(report: ProbeReport, limits: Thresholds, path: str, workers: Sequence[Worker]) -> None:
    """Fill in the machine's readings, and add a gap to `report` for each one past its limit."""
    report.cpu_count = resources.cores()
    most_load = limits.load_threshold
    if most_load is None:
        most_load = usual_load_threshold()
    report.limits = replace(limits, load_threshold=most_load)
    total, available = resources.memory()
    load = report.load_15m = round(resources.load()[2], 2)
    memory = report.free_memory_percent = math.floor(1000 * available / total) / 10
    disk = report.free_disk_gb = math.floor(10 * resources.disk(path)[1] / (1 << 30)) / 10
    report.hand_started_sessions = sum(not _is_workers(pid) for pid in harness.sessions())
    report.active_sessions = report.hand_started_sessions + sum(w.holds_slot for w in workers)

    def deny(reading: str, setting: str, limit: float, enough: int) -> None:
        report.add(_denied(report.node, reading, setting, limit, enough))

    if load > most_load:
        deny(f"a 15-minute load of {load:g}", "load_threshold", most_load, math.ceil(load) + 1)
    if memory < (least := limits.min_free_memory_percent):
        deny(f"{memory:g}% of its memory free", "min_free_memory_percent", least, int(memory / 2))
    if disk < (least := limits.min_free_disk_gb):
        deny(f"{disk:g} GB free at {path}", "min_free_disk_gb", least, int(disk / 2))
    try:
        require_session_room(
            report.node, report.hand_started_sessions, workers, limits.active_session_cap
        )
    except OrcaError as error:
        report.add(error)


def require_session_room(node: str, by_hand: int, workers: Sequence[Worker], cap: int) -> None:
    active = by_hand + sum(worker.holds_slot for worker in workers)
    if active >= cap:
        reading = f"{active} agent sessions ({by_hand} started by hand)"
        raise _denied(node, reading, "active_session_cap", cap, active + 1)


def _denied(node: str, reading: str, setting: str, limit: float, enough: int) -> OrcaError:
    return CAPACITY_DENIED(
        f"{node} has {reading}; {setting} is {limit:g}",
        f"Wait (--queue SECONDS), or: orca-ctl config set -n {node} {setting} {enough}",
    )


def _is_workers(pid: int) -> bool:
    job_id = processes.environment(pid).get(TAG)
    return job_id is not None and os.path.exists(f"{registry.jobs_dir()}/{job_id}/{record.FILE}")
