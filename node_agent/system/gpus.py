"""What nvidia-smi says of the GPUs and of the processes on them."""

from node_agent.protocol.errors import TOOL_FAILED
from node_agent.protocol.jobs import Gpu, GpuHolder
from node_agent.system import processes, programs

_SECONDS = 10
_GPU_FIELDS = "index,name,uuid,memory.total,memory.used,utilization.gpu,temperature.gpu"
# A desktop takes less. More than this with no process listed is one in another container.
_IDLE_MIB = 512


def read() -> list[Gpu]:
    """Empty on a machine without nvidia-smi. Raises if it fails, hangs or talks nonsense."""
    program = programs.find("nvidia-smi")
    if program is None:
        return []
    try:
        found = {gpu.uuid: gpu for gpu in map(_gpu, _query(program, f"--query-gpu={_GPU_FIELDS}"))}
        for uuid, pid, memory in _query(program, "--query-compute-apps=gpu_uuid,pid,used_memory"):
            # One on a device that is not listed might be on any of them.
            for gpu in [found[uuid]] if uuid in found else found.values():
                gpu.holders.append(_holder(_number(pid), _number(memory)))
    except ValueError as error:
        raise TOOL_FAILED(f"nvidia-smi's answer was not understood: {error}") from error
    for gpu in found.values():
        used = gpu.memory_used_mib
        is_idle = gpu.utilization_percent == 0 if used is None else used <= _IDLE_MIB
        gpu.free = is_idle and not gpu.holders
    return list(found.values())


def _query(program: str, question: str) -> list[list[str]]:
    done = programs.run([program, question, "--format=csv,noheader,nounits"], timeout=_SECONDS)
    if done.exit_code:
        raise TOOL_FAILED(f"nvidia-smi failed: {done.complaint}")
    return [[cell.strip() for cell in line.split(",")] for line in done.text.splitlines() if line]


def _gpu(row: list[str]) -> Gpu:
    index, *name, uuid, total, used, utilization, temperature = row
    readings = (_number(cell) for cell in (total, used, utilization, temperature))
    return Gpu(int(index), uuid, ", ".join(name), *readings)  # type: ignore[arg-type]


def _number(cell: str) -> int | None:
    """Any reading may be `[N/A]`, `[Not Supported]` or `[Insufficient Permissions]`."""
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
