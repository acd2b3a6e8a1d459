"""`bystander.py LOG` writes its pid there, then each signal that it gets and the sender's pid."""

import os
import signal
import sys

signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
with open(sys.argv[1], "a", buffering=1) as log:
    print(os.getpid(), file=log)
    while True:
        received = signal.sigwaitinfo(signal.valid_signals())
        print(signal.Signals(received.si_signo).name, received.si_pid, file=log)
