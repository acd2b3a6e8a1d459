"""A stand-in for nvidia-smi, which answers the two queries in the form that its manual gives."""

_SCRIPT = """
[ -e ~/gpus/fault ] && . ~/gpus/fault
[ "$2" = --format=csv,noheader,nounits ] || exit 2
case $1 in
--query-gpu=index,name,uuid,memory.total,memory.used,utilization.gpu,temperature.gpu)
    cat ~/gpus/devices ;;
--query-compute-apps=gpu_uuid,pid,used_memory)
    cat ~/gpus/processes ;;
*) exit 2 ;;
esac
"""


class FakeGpus:
    """GPU `n` has the UUID `GPU-n`."""

    def __init__(self, machine, count):
        self._machine = machine
        self._readings = ["81559, 4, 0, 31"] * count
        self._write_devices()
        machine.write("gpus/processes", "")
        machine.add_program("nvidia-smi", _SCRIPT)

    def set_readings(self, index, total, used, utilization, temperature):
        self._readings[index] = f"{total}, {used}, {utilization}, {temperature}"
        self._write_devices()

    def add_process(self, index, pid, memory=2048):
        self._machine.write("gpus/processes", f"GPU-{index}, {pid}, {memory}\n", append=True)

    def fail(self, script):
        self._machine.write("gpus/fault", script)

    def _write_devices(self):
        rows = (f"{n}, NVIDIA H100, GPU-{n}, {said}\n" for n, said in enumerate(self._readings))
        self._machine.write("gpus/devices", "".join(rows))
