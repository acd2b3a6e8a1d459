"""Running under a cap on memory and CPU time. The node `local` and its jobs inherit both."""

import os
import pickle
import resource
import sys
import traceback

import psutil

from node_agent.protocol.errors import OrcaError
from tests.support import outside

MEMORY_CAP = 96 << 20
_CPU_SECONDS_CAP = 20
_CALL_CPU_SECONDS_CAP = 60


def capped_ctl(pm, *arguments, **options):
    return _capped_run(pm, "orca-ctl", *arguments, **options)


def capped_client(pm, source):
    """The JSON that `source` prints. It is given `node`, a client for `local`, and `json`."""
    opening = "import json, controller\nnode = controller.Node('local')\n"
    return _capped_run(pm, sys.executable, "-c", opening + source, cwd=outside.CHECKOUT).json


def _capped_run(pm, *argv, **options):
    script = f'ulimit -d {MEMORY_CAP >> 10}; ulimit -t {_CPU_SECONDS_CAP}; exec "$@"'
    return pm.run("sh", "-ec", script, "sh", *argv, **options)


def capped(memory, function):
    """The result of `function`, or its error's message, with `memory` more bytes to work in."""

    def run():
        if sys.platform == "linux":  # macOS does not enforce this limit.
            cap = psutil.Process().memory_info().vms + memory
            resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CPU, (_CALL_CPU_SECONDS_CAP,) * 2)
        try:
            return function()
        except OrcaError as error:
            return str(error)

    status, result = in_child(run)
    assert status == 0
    return result


def in_child(function):
    """Run `function` in a fork. Returns its wait status, and its result if it lived to give one."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            with open(writer, "wb") as pipe:
                pickle.dump(function(), pipe)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    return os.waitpid(pid, 0)[1], pickle.loads(answer) if answer else None
