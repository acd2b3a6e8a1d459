"""A stand-in for macOS's process table, following the sources of psutil 7.2.2 and XNU.

A node under it reads processes through psutil. It records each signal in `~/signals` and sends
none, so the test itself ends the processes that it started.
"""

import json

from tests.support import outside
from tests.support.workers import drive_node, drive_supervisors

_PRELUDE = """
import contextlib, json, os, types
import psutil
from node_agent.system.process import processes

def asked(name):
    return os.path.exists(f"{HOME}/{name}")

def record(kind, real):
    def recording(target, number):
        if number == 0:  # It only asks whether the target exists.
            return real(target, 0)
        with open(f"{HOME}/signals", "a") as file:
            file.write(json.dumps([kind, target, int(number)]) + "\\n")
    return recording

os.kill, os.killpg = record("pid", os.kill), record("group", os.killpg)

def giving(value):
    return lambda *arguments, **options: value

# Linux too answers getsid(0) and getpgid(0) for the caller, and gives pid 1 the parent 0.
kernel = types.SimpleNamespace(
    oneshot=contextlib.nullcontext, create_time=giving(0), ppid=giving(0), name=giving("kernel"),
    status=giving("running"), environ=giving({}), cmdline=giving([]), exe=giving(""),
    uids=giving(types.SimpleNamespace(real=0)), _proc=types.SimpleNamespace(create_time=giving(0)),
)

class Process(psutil.Process):
    def __new__(cls, pid=None):
        return kernel if pid == 0 else super().__new__(cls)

    def create_time(self):
        # Only a process that was running when the clock stepped sees the shift.
        return super().create_time() + 5 * (asked("clock-stepped") and BEGAN_BEFORE_STEP)

    def fail_if_asked(self):
        if asked("unreadable"):
            open(f"{HOME}/raised", "w").close()
            raise SystemError("returned a result with an exception set")

    def name(self):
        self.fail_if_asked()
        return super().name()

    def environ(self):
        self.fail_if_asked()
        return {} if self.name() in ("bash", "sh", "sleep") else super().environ()

def pids(real=psutil.pids):
    if asked("unlistable"):
        open(f"{HOME}/raised", "w").close()
        raise RuntimeError("sysctl failed")
    return [0, *real()]

BEGAN_BEFORE_STEP = not asked("clock-stepped")
psutil.Process, psutil.pids = Process, pids
processes.HAS_PROC = False
processes.adopt_orphans = lambda: None
"""


def imitate_macos(machine):
    """Put the node's server, its supervisors and a program `orca-node` under the stand-in."""
    prelude = f"HOME = {str(machine.home)!r}\n{_PRELUDE}"
    machine.write("signals", "")
    drive_supervisors(machine, prelude)
    argv = [outside.PYTHON, "-I", "-S", str(machine.home / "supervisor.py")]
    start = f"from node_agent.system.store import build\nbuild.entry_argv = lambda _: {argv}"
    drive_node(machine, f"{prelude}\n{start}")
    by_hand = (machine.home / "driver.py").read_text().replace("'serve', []", "'cli', sys.argv[1:]")
    machine.add_program("orca-node-on-macos", f"#!{outside.PYTHON} -IS\n{by_hand}")


def recorded_signals(machine):
    """Each is ("pid" or "group", target, signal number)."""
    lines = (machine.home / "signals").read_text().split("\n")[:-1]
    return [tuple(json.loads(line)) for line in lines]
