"""Which of our jobs hold which GPUs. A claim is part of a job's record, and ends with the job."""

import os
import time
from contextlib import suppress

from node_agent.jobs import records, registry, state
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.jobs import GPUS_BUSY, GPUS_UNAVAILABLE, Gpu, GpuHolder
from node_agent.system import gpus, processes
from node_agent.system.ownership import TAG

_RELEASE_SECONDS = 3


def read() -> list[Gpu]:
    """Each GPU with its holders, those of ours named by session."""
    found = gpus.read()
    if not found:
        return found
    live = [job for job in registry.unfinished() if state.judge(job).is_live]
    holders = [holder for gpu in found for holder in gpu.holders]
    if holders:
        recorded = {pin: job.session for job in live for pin in state.claim(job).recorded}
        for holder in holders:
            holder.session = _session_of(holder.pid, recorded) if holder.pid else None
    for job in live:
        record = state.readable(job, records.JOB, records.JobRecord)
        for gpu in found:
            # A record that cannot be read may have claimed any.
            if record is None or gpu.uuid in record.gpus:
                gpu.free = False
                if all(holder.session != job.session for holder in gpu.holders):
                    gpu.holders.append(GpuHolder(session=job.session))
    return found


def pick(count: int) -> list[str]:
    """The UUIDs of so many free GPUs. Call it under the admission lock."""
    try:
        found = read()
    except OrcaError as error:
        raise GPUS_UNAVAILABLE(
            f"which GPUs are free is not known: {error.message}", "Run nvidia-smi on the node."
        ) from error
    if count > len(found):
        raise GPUS_UNAVAILABLE(
            f"{count} GPUs are wanted, but nvidia-smi is missing or lists only {len(found)}",
            "Ask for fewer, or use another node.",
        )
    free = [gpu.uuid for gpu in found if gpu.free]
    if count > len(free):
        taken = "; ".join(f"GPU {gpu.index}: {gpu.held_by()}" for gpu in found if not gpu.free)
        raise GPUS_BUSY(
            f"{len(free)} of {len(found)} GPUs are free, and the job needs {count}. {taken}",
            "Wait with --queue SECONDS, or use another node.",
        )
    return free[:count]


def came_free(uuids: list[str]) -> bool | None:
    """None if that is not known. The driver takes a moment to let go of a dead process's memory."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    with suppress(OrcaError):
        while len(found := [gpu for gpu in gpus.read() if gpu.uuid in uuids]) == len(uuids):
            if (free := all(gpu.free for gpu in found)) or time.monotonic() >= deadline:
                return free
            time.sleep(0.3)
    return None


def _session_of(pid: int, recorded: dict[processes.Pin, str]) -> str | None:
    if processes.user_id(pid) != os.getuid():
        return None
    tagged = registry.session_of(processes.environment(pid).get(TAG, ""))
    return tagged or recorded.get(processes.pin_of(pid))
