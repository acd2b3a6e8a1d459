"""`subreaper.py` starts daemons, and kills all their descendants once its stdin closes.

Each line of input is `[log, argv...]` in JSON, and is answered with the new process's pid. As a
Linux subreaper it inherits whatever detaches, so nothing outlives even a killed test run.
"""

import ctypes
import json
import os
import signal
import sys
import time
from contextlib import suppress

import psutil

PR_SET_CHILD_SUBREAPER = 36


def reap(*_signal):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def start(log, *argv):
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    # Python ignores these two, and jobs would inherit that.
    restored = [signal.SIGPIPE, signal.SIGXFSZ]
    return os.posix_spawn(argv[0], argv, os.environ, file_actions=streams, setsigdef=restored)


if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
    sys.exit("cannot become a subreaper")
signal.signal(signal.SIGCHLD, reap)
try:
    for line in sys.stdin:
        print(start(*json.loads(line)), flush=True)
finally:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.01)
        reap()
