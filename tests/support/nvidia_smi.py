"""A stand-in for nvidia-smi, which answers the two queries in the form that its manual gives."""

_SCRIPT = """
readings=index,name,uuid,memory.total,memory.used,utilization.gpu,temperature.gpu
[ -e ~/gpus/fault ] && . ~/gpus/fault
[ "$2" = --format=csv,noheader,nounits ] || exit 2
case $1 in
--query-gpu=$readings,mig.mode.current)
    cat ~/gpus/devices ;;
--query-gpu=$readings)
    sed 's/,[^,]*$//' ~/gpus/devices ;;
--query-compute-apps=gpu_uuid,pid,used_memory)
    grep ^Unable ~/gpus/devices; cat ~/gpus/processes ;;
*) exit 2 ;;
esac
if grep -q ^Unable ~/gpus/devices; then exit 15; fi
"""


class FakeGpus:
    """GPU `n` has the UUID `GPU-n`."""

    def __init__(self, machine, count):
        self._machine = machine
        self._rows = [""] * count
        for index in range(count):
            self.set_readings(index, 81559, 4, 0, 31)
        machine.write("gpus/processes", "")
        machine.add_program("nvidia-smi", _SCRIPT)

    def set_readings(self, index, total, used, utilization, temperature, mig="Disabled"):
        readings = f"{total}, {used}, {utilization}, {temperature}, {mig}"
        self._set_row(index, f"{index}, NVIDIA H100, GPU-{index}, {readings}")

    def lose(self, index):
        handle = f"the device handle for GPU0000:{index}B:00.0"
        self._set_row(index, f"Unable to determine {handle}: Unknown Error")

    def add_process(self, index, pid, memory=2048):
        self._machine.write("gpus/processes", f"GPU-{index}, {pid}, {memory}\n", append=True)

    def fail(self, script):
        self._machine.write("gpus/fault", script)

    def _set_row(self, index, row):
        self._rows[index] = row
        self._machine.write("gpus/devices", "".join(f"{row}\n" for row in self._rows))
