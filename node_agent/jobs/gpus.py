"""Which of our jobs hold which GPUs.

A job's record names its GPUs, and they are free once it ends.
"""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from node_agent.jobs import job_processes, records, registry, state
from node_agent.protocol.errors import OrcaError
from node_agent.protocol.frames import NodeSettings
from node_agent.protocol.jobs import GPUS_BUSY, GPUS_UNAVAILABLE, Gpu, GpuHolder
from node_agent.system import config
from node_agent.system.process import processes
from node_agent.system.process.ownership import TAG
from node_agent.system.tools import gpus

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
_DEVICE_ORDER = "CUDA_DEVICE_ORDER"
# Makes CUDA number the cards as nvidia-smi does, and not fastest first.
_BY_PCI_BUS = "PCI_BUS_ID"
_RELEASE_SECONDS = 3


class Allocation(NamedTuple):
    """The GPUs that a job reserves, and its environment with the variables that select them."""

    uuids: list[str]
    env: dict[str, str]


def read(settings: NodeSettings) -> list[Gpu]:
    """List each GPU with its holders, those of ours named by session."""
    found = _read_cards(settings)
    if not found:
        return found
    live = [job for job in registry.unfinished() if state.judge(job).is_live]
    holders = [holder for gpu in found for holder in gpu.holders]
    if holders:
        recorded = {pin: job.session for job in live for pin in job_processes.of(job).recorded}
        for holder in holders:
            holder.session = _session_of(holder.pid, recorded) if holder.pid else None
    for job in live:
        record = job.try_read(records.JOB, records.JobRecord)
        for gpu in found:
            # A record that cannot be read may have reserved any.
            if record is None or gpu.uuid in record.gpus:
                gpu.free = False
                if all(holder.session != job.session for holder in gpu.holders):
                    gpu.holders.append(GpuHolder(session=job.session))
    return found


def allocate(count: int | None, env: Mapping[str, str], settings: NodeSettings) -> Allocation:
    """Pick `count` free GPUs for a job whose own variables are `env`. Hold the admission lock.

    With None the job sees every GPU and reserves none. With 0 it sees none.
    """
    if count is None:
        return Allocation([], dict(env))
    if count == 0:
        return Allocation([], {VISIBLE_DEVICES: "", **env})
    try:
        found = read(settings)
    except OrcaError as error:
        raise GPUS_UNAVAILABLE(
            f"which GPUs are free is not known: {error.message}", "Run nvidia-smi on the node."
        ) from error
    picked = _pick(count, found)
    uuids = [gpu.uuid for gpu in picked]
    # DeepSpeed and vLLM crash on UUIDs, so indices are used wherever they are sure to be right.
    # Beside a faulted or MIG card, CUDA may count otherwise than nvidia-smi.
    if any(gpu.problem for gpu in found) or env.get(_DEVICE_ORDER, _BY_PCI_BUS) != _BY_PCI_BUS:
        return Allocation(uuids, {**env, VISIBLE_DEVICES: ",".join(uuids)})
    indices = ",".join(str(gpu.index) for gpu in picked)
    return Allocation(uuids, {**env, VISIBLE_DEVICES: indices, _DEVICE_ORDER: _BY_PCI_BUS})


def _pick(count: int, found: list[Gpu]) -> list[Gpu]:
    unusable = [f"GPU {gpu.index} is {gpu.problem}" for gpu in found if gpu.problem]
    if count > (usable := len(found) - len(unusable)):
        wanted = "a GPU is wanted" if count == 1 else f"{count} GPUs are wanted"
        if unusable:
            lack = f"only {usable} can be used ({'; '.join(unusable)})"
        elif found:
            lack = f"nvidia-smi lists only {usable}"
        else:
            lack = "nvidia-smi is missing or lists none"
        raise GPUS_UNAVAILABLE(f"{wanted}, but {lack}", "Ask for fewer, or use another node.")
    free = [gpu for gpu in found if gpu.free]
    if count > len(free):
        taken = "; ".join(f"GPU {gpu.index}: {gpu.held_by()}" for gpu in found if not gpu.free)
        hint = "Leave it in the queue with --enqueue, wait with --queue SECONDS, or go elsewhere."
        if any(gpu.memory_used_mib and not (gpu.free or gpu.holders) for gpu in found):
            hint += " If a desktop uses that memory, raise the node's gpus.idle_memory_mib."
        raise GPUS_BUSY(
            f"{len(free)} of {len(found)} GPUs are free, and the job needs {count}. {taken}", hint
        )
    return free[:count]


def came_free(uuids: list[str], settings: NodeSettings) -> bool | None:
    """Wait briefly for these GPUs to become free, and return whether they did (None if unknown).

    The driver takes a moment to release a dead process's memory.
    """
    deadline = time.monotonic() + _RELEASE_SECONDS
    with suppress(OrcaError):
        while len(found := [gpu for gpu in _read_cards(settings) if gpu.uuid in uuids]) == len(
            uuids
        ):
            if (free := all(gpu.free for gpu in found)) or time.monotonic() >= deadline:
                return free
            time.sleep(0.3)
    return None


def _read_cards(settings: NodeSettings) -> list[Gpu]:
    return gpus.read(config.node_config(settings).gpus.idle_memory_mib)


def _session_of(pid: int, recorded: dict[processes.Pin, str]) -> str | None:
    if processes.user_id(pid) != os.getuid():
        return None
    tagged = registry.session_of(processes.environment(pid).get(TAG, ""))
    return tagged or recorded.get(processes.pin_of(pid))
