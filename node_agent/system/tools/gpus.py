"""What nvidia-smi says of the GPUs and of the processes on them."""

import re

from node_agent.protocol.errors import TOOL_FAILED, OrcaError
from node_agent.protocol.jobs import Gpu, GpuHolder
from node_agent.system.process import processes, programs

_SECONDS = 10
_READINGS = "index,name,uuid,memory.total,memory.used,utilization.gpu,temperature.gpu"
# WSL keeps the program off the PATH of an ssh session.
_WSL_PROGRAM = "/usr/lib/wsl/lib/nvidia-smi"
# What a faulted card shows in place of a reading.
_FAULT = re.compile(r"GPU requires reset|GPU is lost|Unknown Error|ERR!", re.IGNORECASE)
# The sentence that stands in place of the row of a card that has fallen off the bus.
_LOST_CARD = re.compile(r"Unable to \w+ the device handle", re.IGNORECASE)


def find_program() -> str | None:
    return programs.find("nvidia-smi") or programs.find(_WSL_PROGRAM)


def read(idle_memory_mib: int) -> list[Gpu]:
    """List the GPUs: none without nvidia-smi. Raises if it fails, hangs or talks nonsense.

    A card with more than `idle_memory_mib` in use is not free even if no process is listed,
    since nvidia-smi does not show the processes of other containers.
    """
    program = find_program()
    if program is None:
        return []
    try:
        found = [_gpu(position, row) for position, row in enumerate(_device_rows(program))]
        _add_holders(found, _query(program, "--query-compute-apps=gpu_uuid,pid,used_memory"))
    except ValueError as error:
        raise TOOL_FAILED(f"nvidia-smi's answer was not understood: {error}") from error
    for gpu in found:
        gpu.free = _is_idle(gpu, idle_memory_mib) and not gpu.holders and not gpu.problem
    return found


def _device_rows(program: str) -> list[str]:
    try:
        return _query(program, f"--query-gpu={_READINGS},mig.mode.current")
    except OrcaError as error:
        if "mig.mode.current" not in error.message:
            raise
    # The driver is older than MIG, and refuses the field.
    rows = _query(program, f"--query-gpu={_READINGS}")
    return [row if _LOST_CARD.match(row) else f"{row}, [N/A]" for row in rows]


def _query(program: str, question: str) -> list[str]:
    done = programs.run([program, question, "--format=csv,noheader,nounits"], timeout=_SECONDS)
    rows = [line for line in done.text.splitlines() if line.strip()]
    # A lost card makes it exit with an error, but the other cards' rows are still good.
    if done.exit_code and not any(map(_LOST_CARD.match, rows)):
        raise TOOL_FAILED(f"nvidia-smi failed: {done.stderr_text}")
    return rows


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.split(",")]


def _gpu(position: int, row: str) -> Gpu:
    if _LOST_CARD.match(row):
        return Gpu(position, "", "unknown", None, None, None, None, problem=f"lost ({row})")
    index, *name, uuid, total, used, utilization, temperature, mig_mode = _cells(row)
    readings = (_number(cell) for cell in (total, used, utilization, temperature))
    gpu = Gpu(int(index), uuid, ", ".join(name), *readings)  # type: ignore[arg-type]
    if fault := _FAULT.search(row):
        gpu.problem = f"faulted ({fault[0]})"
    elif mig_mode == "Enabled":
        gpu.problem = "split into MIG instances"
    return gpu


def _add_holders(gpus: list[Gpu], rows: list[str]) -> None:
    for row in rows:
        if not _LOST_CARD.match(row):
            uuid, pid, memory = _cells(row)
            # A process on a device that is not listed might be on any of them.
            for gpu in [gpu for gpu in gpus if gpu.uuid == uuid] or gpus:
                gpu.holders.append(_holder(_number(pid), _number(memory)))


def _is_idle(gpu: Gpu, idle_memory_mib: int) -> bool:
    if gpu.memory_used_mib is None:
        return gpu.utilization_percent == 0
    return gpu.memory_used_mib <= idle_memory_mib and gpu.utilization_percent != 100


def _number(cell: str) -> int | None:
    """Parse a reading. Any may be `[N/A]`, `[Not Supported]` or `[Insufficient Permissions]`."""
    return int(cell) if cell.isdecimal() else None


def _holder(pid: int | None, memory_mib: int | None) -> GpuHolder:
    process = processes.look(pid) if pid else None
    if process is None:  # In a container, the pids may be the host's.
        return GpuHolder(pid, memory_mib=memory_mib)
    return GpuHolder(pid, _user_name(processes.user_id(process.pid)), process.name, memory_mib)


def _user_name(uid: int | None) -> str | None:
    import pwd

    try:
        return None if uid is None else pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
