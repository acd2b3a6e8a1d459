"""Halts a process of the product before its Nth side effect, until the campaign has struck.

An order is a listening socket named `TARGET.N.ID`. The first process that fits TARGET claims it,
counts N side effects, connects, and waits for the socket to close. The product's code is unchanged:
the side effects are seen through Python's audit events.

Run as a script, this file stands in for a node's `python3`, and gives it the node's own boot id.
"""

import builtins
import io
import os
import sys

_EFFECTS = {
    *("os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.truncate"),
    *("subprocess.Popen", "os.posix_spawn", "os.fork", "os.kill", "os.killpg"),
    "tripwire.print",
}
_PLACES = {"supervise": "supervisor", "slurm-task": "supervisor", "check": "checker"}


def install(machine_directory, fits):
    """`fits` says whether this process is a given TARGET."""
    orders = f"{machine_directory}/orders"
    claimed, steps_left, busy = None, 0, False

    def on_event(event, details):
        nonlocal claimed, steps_left, busy
        if busy or not (event in _EFFECTS or (event == "open" and details[2] & os.O_CREAT)):
            return
        busy = True
        try:
            if claimed is None:
                claimed, steps_left = _claim(orders, fits)
            steps_left -= 1
            if claimed and steps_left == 0:
                order, claimed = claimed, None
                _halt(order)
        except OSError:  # Another process was quicker, or the order has been withdrawn.
            claimed = None
        finally:
            busy = False

    sys.addaudithook(on_event)
    _copy_tracebacks(f"{machine_directory}/tracebacks")


def count_printing():
    """Giving the answer is a controller's last side effect, and has no audit event of its own."""

    class Output(io.FileIO):
        def write(self, data):
            sys.audit("tripwire.print")
            return super().write(data)

    sys.stdout = io.TextIOWrapper(io.BufferedWriter(Output(1, "w", closefd=False)))


def _claim(orders, fits):
    for name in os.listdir(orders):
        target, steps, *_ = name.split(".")
        if target and fits(target):
            os.rename(f"{orders}/{name}", f"{orders}/.{name}")
            return f"{orders}/.{name}", int(steps)
    return None, 0


def _halt(order):
    import _socket

    line = _socket.socket(_socket.AF_UNIX)
    try:
        line.connect(order)
        line.recv(1)
    finally:
        line.close()


def _copy_tracebacks(path):
    """A supervisor's would vanish with its pane, and a server's with its link."""
    import threading

    def copy(_kind, error, _trace):
        import traceback

        text = "".join(traceback.format_exception(error))
        with open(path, "a") as file:
            file.write(text)
        sys.stderr.write(text)

    sys.excepthook = copy
    threading.excepthook = lambda failed: copy(*failed[:3])


def _fits_on_a_node(target):
    """A server is named by the area of its request, and what runs beside a job by its session."""
    role, (place, _, session) = sys.argv[1], target.partition("-")
    if role == "serve":
        return f"node_agent.handlers.{target}" in sys.modules
    if _PLACES.get(role) == place:
        return f"/{session}-" in f"/{sys.argv[2]}"
    return role == target


def _use_boot_id(path):
    """The kernel's own cannot be changed without a mount, which only root could make."""

    def open_instead(file, *arguments, **options):
        is_boot_id = file == "/proc/sys/kernel/random/boot_id"
        return io.open(path if is_boot_id else file, *arguments, **options)  # noqa: UP020

    builtins.open = open_instead


def _act_as_python():
    sys.executable, *words = sys.argv
    while words[0] in ("-I", "-S"):
        del words[0]
    machine_directory = os.path.dirname(os.environ["HOME"])
    _use_boot_id(f"{machine_directory}/boot_id")
    if words[0] == "-c":
        sys.argv, source = ["-c", *words[2:]], words[1]
    else:
        sys.argv = words
        with open(words[0]) as script:
            source = script.read()
        install(machine_directory, _fits_on_a_node)
    exec(compile(source, sys.argv[0], "exec"), {"__name__": "__main__", "__file__": sys.argv[0]})


if __name__ == "__main__":
    _act_as_python()
