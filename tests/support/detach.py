"""`detach.py OUTPUTS TERMINAL COMMAND...` runs a command once this process has been orphaned."""

import fcntl
import os
import subprocess
import sys
import termios
import time

outputs, terminal, *command = sys.argv[1:]
parent = os.getpid()
if os.fork():
    os._exit(0)
os.setsid()
for fd, path in enumerate((os.devnull, f"{outputs}/out", f"{outputs}/err")):
    os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), fd)
while os.getppid() == parent:
    time.sleep(0.002)
if terminal == "1":
    _master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
    os.dup2(slave, 0)
with open(f"{outputs}/ending", "w") as file:
    file.write(str(subprocess.call(command)))
os.rename(f"{outputs}/ending", f"{outputs}/code")
